"""A trial's missing values: imposing them, response models and inverse-probability weights."""
