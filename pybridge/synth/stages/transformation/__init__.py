"""The semiparametric transformation model: the default stage of a number, rating or date."""
