"""Multiple imputation of any table by chained equations, and Rubin's rules.

`chained_equations.impute_table` is the way in. It calls `preparation` and `predictor_selection`,
then an engine, and `postprocessing` for each completed table. `imputers` is the registry of
univariate methods, such as predictive mean matching; their numerics are in `pybridge.engines`.
"""
