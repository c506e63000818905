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

# An imputer for mice that passes the predictors on to mice's own `imputer`: with `screen`, only the
# independent ones. The environment `used` keeps, under `column`, the names of those always passed.
screened_imputer <- function(used, screen) {
  function(y, ry, x, wy, type, imputer, column, eps, ...) {
    if (screen) x <- x[, independent(x[ry, , drop = FALSE]), drop = FALSE]
    terms <- as.character(colnames(x))
    used[[column]] <- if (is.null(used[[column]])) terms else intersect(used[[column]], terms)
    if (imputer == "lrd") {
      return(impute_lrd(y, ry, x, wy))
    }
    impute <- getExportedValue("mice", paste0("mice.impute.", imputer))
    if (imputer == "pmm" && !screen && !column %in% used$split) {
      if (blas_changes_a_draw(function() impute(y = y, ry = ry, x = x, wy = wy, ...), x)) {
        used$split <- c(used$split, column)
      }
    }
    if (!imputer %in% c("logreg", "polyreg", "polr") || sum(!ry) == 1 || ncol(x) == 0) {
      return(impute(y = y, ry = ry, x = x, wy = wy, ...))
    }
    # mice before 3.18 sorts the levels here. Doing so for it gives one result on every version.
    as.character(impute(y = factor(y, sort(levels(y))), ry = ry, x = x, wy = wy, ...))
  }
}

# Whether `draw()` differs under R's default matrix product, which can split the ties of equal rows
# of `x`. It leaves the random stream where it was.
blas_changes_a_draw <- function(draw, x) {
  under <- function(product) {
    stream <- globalenv()$.Random.seed
    before <- options(matprod = product)
    on.exit({
      options(before)
      assign(".Random.seed", stream, envir = globalenv())
    })
    draw()
  }
  getOption("matprod") == "internal" && anyDuplicated(drop(x %*% exp(1 / seq_len(ncol(x))))) &&
    !identical(under("default"), under("internal"))
}
