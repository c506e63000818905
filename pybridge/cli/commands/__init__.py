"""One module per command. Each has a function `command`, and imports the API inside it."""
