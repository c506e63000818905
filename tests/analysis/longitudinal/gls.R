# Fit an MMRM with nlme::gls under each structure. Arguments: a long table, and the file to write.
arguments <- commandArgs(TRUE)
rows <- read.csv(arguments[1])
rows$arm <- relevel(factor(rows$arm), "placebo")
rows$week <- factor(rows$visit)
by_week <- nlme::varIdent(form = ~ 1 | week)
symmetric <- nlme::corCompSymm(form = ~ 1 | id)
first_order <- nlme::corAR1(form = ~ visit | id)
toeplitz <- nlme::corARMA(form = ~ visit | id, p = 3)
structures <- list(
  us = list(nlme::corSymm(form = ~ visit | id), by_week),
  toeph = list(toeplitz, by_week), ar1h = list(first_order, by_week),
  csh = list(symmetric, by_week), toep = list(toeplitz, NULL),
  ar1 = list(first_order, NULL), cs = list(symmetric, NULL)
)
fits <- expand.grid(name = names(structures), method = c("REML", "ML"), stringsAsFactors = FALSE)
for (k in seq_len(nrow(fits))) {
  parts <- structures[[fits$name[k]]]
  fit <- nlme::gls(
    y ~ week + week:arm + week:y0 + sex, rows, parts[[1]], parts[[2]],
    method = fits$method[k], control = nlme::glsControl(apVar = FALSE)
  )
  fits$deviance[k] <- -2 * as.numeric(logLik(fit))
  fits$estimate[k] <- coef(fit)[["week4:armhigh"]]
  fits$se[k] <- sqrt(vcov(fit)["week4:armhigh", "week4:armhigh"])
}
write.csv(fits, arguments[2], row.names = FALSE)
