"""Users' own sources, mechanisms and methods, as parts of an estimation study."""
