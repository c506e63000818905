"""Synthetic randomized trials with the real one's distributions, treatment effect and dropout."""

import lazy_loader

__version__ = "0.2.0"

# The public names are listed in __init__.pyi and imported on first use, so `--help` is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
