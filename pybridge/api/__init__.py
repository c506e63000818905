"""The public calls, one per command, which join the layers."""
