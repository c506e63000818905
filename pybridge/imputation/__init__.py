"""Multiple imputation of any table by chained equations, and Rubin's rules.

`plan` runs a user's `controls`, and `chained_equations.impute_table` serves analyses. A table is
set up by `mice_setup`, or as a trial by `preparation` and `predictor_selection`. An engine draws,
and `postprocessing` finishes each completed table.

`imputers` is the registry of univariate methods, such as predictive mean matching; their numerics
are in `pybridge.engines`.
"""
