"""Statistical disclosure control: one policy, for saved models and for pages."""
