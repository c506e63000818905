"""How close a synthetic trial is to the real one, and whether it gives anyone away."""
