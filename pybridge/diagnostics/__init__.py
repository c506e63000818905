"""What the gaps in a table depend on, after Weberpals et al. (2024)."""
