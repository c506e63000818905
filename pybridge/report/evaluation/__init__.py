"""The report of `evaluate`, with a module for each of its larger sections."""
