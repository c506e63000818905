"""A replica: people drawn from a model, chosen so that the real trial's analyses come out alike."""
