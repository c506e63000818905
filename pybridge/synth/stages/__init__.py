"""Stage models. Each draws one variable from those before it, and knows how it is fitted."""
