"""Treatment effects: estimators, missing-data methods and sensitivity analyses."""
