# Weighted regressions on a numeric design. Each returns the fields of pybridge's `Fit`.

fit_glm <- function(x, y, family, weights, offset = NULL) {
  if (family == "gaussian") {
    fit <- stats::lm(y ~ x - 1, weights = weights, offset = offset)
  } else {
    link <- if (is.null(weights)) stats::binomial() else stats::quasibinomial()
    if (family == "poisson") link <- stats::poisson()
    fit <- stats::glm(y ~ x - 1, family = link, weights = weights, offset = offset)
  }
  list(
    coefficients = unname(stats::coef(fit)),
    # A summary warns of zero weights and of a perfect fit, which are no fault of the fit.
    covariance = suppressWarnings(stats::vcov(fit)),
    deviance = stats::deviance(fit),
    residual_df = fit$df.residual,
    iterations = if (family == "gaussian") 1L else fit$iter,
    converged = family == "gaussian" || fit$converged
  )
}

fit_cox <- function(x, time, event, weights, robust, stratum = NULL, shift = NULL) {
  if (is.null(weights)) weights <- rep(1, length(time))
  strata <- survival::strata # coxph knows these two by their bare names
  offset <- stats::offset
  model <- survival::Surv(time, event) ~ x
  if (!is.null(stratum)) model <- stats::update(model, ~ . + strata(stratum))
  if (!is.null(shift)) model <- stats::update(model, ~ . + offset(shift))
  fit <- survival::coxph(
    model,
    weights = weights, subset = weights > 0, ties = "efron", robust = robust
  )
  aliased <- is.na(fit$coefficients)
  covariance <- fit$var
  covariance[aliased, ] <- covariance[, aliased] <- NA
  limit <- survival::coxph.control()$iter.max
  list(
    coefficients = as.double(fit$coefficients),
    covariance = covariance,
    deviance = -2 * fit$loglik[2],
    residual_df = fit$nevent - sum(!aliased),
    iterations = min(fit$iter, limit),
    converged = fit$iter <= limit
  )
}
