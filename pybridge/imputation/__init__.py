"""Multiple imputation of any table by chained equations, and Rubin's rules."""
