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

# Counts that are not overdispersed have no finite theta, so they get the Poisson fit.
fit_negative_binomial <- function(x, y, shift, weights) {
  if (is.null(weights)) weights <- rep(1, length(y))
  control <- stats::glm.control(epsilon = 1e-10, maxit = 100)
  offset <- stats::offset
  model <- y ~ x - 1 + offset(shift)
  # Both warn of counts that a delta has made fractional, and of their own iterations.
  fit <- suppressWarnings(stats::glm(model, stats::poisson(), weights = weights, control = control))
  theta <- Inf
  if (sum(weights * ((y - fit$fitted.values)^2 - y)) > 0) {
    fit <- suppressWarnings(MASS::glm.nb(model, weights = weights, control = control))
    theta <- fit$theta
  }
  list(
    coefficients = unname(stats::coef(fit)),
    covariance = stats::vcov(structure(fit, class = c("glm", "lm")), dispersion = 1),
    deviance = fit$aic - 2 * (fit$rank + is.finite(theta)),
    residual_df = fit$df.residual,
    iterations = fit$iter,
    converged = fit$converged,
    nuisance = theta
  )
}

# polr takes neither aliased columns nor two levels, for which the model is the logistic one.
fit_proportional_odds <- function(x, y, weights) {
  if (is.null(weights)) weights <- rep(1, length(y))
  kept <- !is.na(stats::lm.fit(cbind(1, x), y)$coefficients[-1])
  design <- x[, kept, drop = FALSE]
  slopes <- seq_len(sum(kept))
  if (max(y) == 1) {
    fit <- stats::glm(y ~ design, stats::quasibinomial(), weights = weights)
    found <- list(stats::coef(fit)[-1], -stats::coef(fit)[1], fit$converged)
    covariance <- stats::vcov(fit, dispersion = 1)[-1, -1]
  } else {
    shares <- cumsum(tapply(weights, y, sum)) / sum(weights)
    fit <- MASS::polr(
      factor(y) ~ design,
      weights = weights, start = c(0 * slopes, stats::qlogis(shares[-length(shares)])),
      Hess = TRUE, control = list(reltol = 1e-14, maxit = 1000)
    )
    found <- list(stats::coef(fit), fit$zeta, fit$convergence == 0)
    covariance <- MASS::ginv(fit$Hessian, tol = 1e-14)[slopes, slopes]
  }
  result <- list(
    coefficients = rep(NA_real_, ncol(x)),
    covariance = matrix(NA_real_, ncol(x), ncol(x)),
    deviance = fit$deviance,
    residual_df = length(y) - sum(kept) - max(y),
    iterations = 0L,
    converged = found[[3]],
    nuisance = unname(found[[2]])
  )
  result$coefficients[kept] <- found[[1]]
  result$covariance[kept, kept] <- covariance
  result
}
