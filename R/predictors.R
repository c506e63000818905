# The choice of predictors at each visit, by the rule of pybridge/engines/predictors.py.
#
# It stands in for mice's own, with which it agrees where at most one collinear predictor must go.
# From the second on, mice 3.16 still consults the eigenvectors of the whole set, and so can drop
# a sound predictor and keep a collinear one. It also drops any that correlates 0.99 with the target.

# The indices of the columns of `x` that vary, and that together are not collinear.
independent <- function(x, min_variance = 1e-4, share = 1e-4, rounding = 1e-10) {
  covariance <- stats::cov(x)
  kept <- which(diag(covariance) > min_variance)
  while (length(kept) > 1) {
    spectrum <- eigen(stats::cov2cor(covariance[kept, kept]), symmetric = TRUE)
    values <- spectrum$values / spectrum$values[1]
    if (min(values) >= share) break
    weights <- rowSums(spectrum$vectors[, values <= min(values) + rounding, drop = FALSE]^2)
    kept <- kept[-max(which(weights >= max(weights) - rounding))]
  }
  unname(kept)
}

# An imputer for mice that passes the independent predictors on to mice's own `imputer`, and notes
# the names of the others in the environment `left_out`, under `column`.
screened_imputer <- function(left_out) {
  function(y, ry, x, wy, type, imputer, column, eps, ...) {
    kept <- independent(x[ry, , drop = FALSE])
    left_out[[column]] <- union(left_out[[column]], setdiff(colnames(x), colnames(x)[kept]))
    impute <- getExportedValue("mice", paste0("mice.impute.", imputer))
    impute(y = y, ry = ry, x = x[, kept, drop = FALSE], wy = wy, ...)
  }
}
