"""Treatment effects and their intervals."""
