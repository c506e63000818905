"""A trial's missing values: amputation, imputation, response models and their weights."""
