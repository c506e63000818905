"""A trial: its spec, its columns, its files and the bundled tables."""
