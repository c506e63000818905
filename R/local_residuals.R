# Local residual draws (Schenker and Taylor 1996), as an imputer for mice: the value of the donor
# that predictive mean matching finds, moved by the difference between the two people's predictions.
# pybridge/engines/python/local_residuals.py gives the reasons, and the same numbers.
impute_lrd <- function(y, ry, x, wy, ...) {
  x <- cbind(1, as.matrix(x))
  fit <- mice::.norm.draw(y, ry, x)
  scores <- drop(x[ry, , drop = FALSE] %*% fit$coef)
  own <- drop(x[wy, , drop = FALSE] %*% fit$beta)
  donors <- mice::matchindex(scores, own, 5L)

  values <- y[ry]
  given <- values[donors]
  low <- min(values)
  high <- max(values)
  drawn <- given + (own - scores[donors])
  if (sum(values == low) > 1) drawn[given == low | drawn < low] <- low
  if (sum(values == high) > 1) drawn[given == high | drawn > high] <- high
  if (low >= 0) drawn[drawn <= low / 2] <- low
  drawn
}
