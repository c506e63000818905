# Answers for test_regressions.py, from R's own functions: Rscript plan_reference.R TABLE.csv ANSWERS.csv
paths <- commandArgs(TRUE)
library(survival)
d <- read.csv(paths[1])
row <- function(name, fit) {
  data.frame(name, estimate = coef(fit)[["arm"]], error = sqrt(vcov(fit)["arm", "arm"]))
}
precise <- list(reltol = 1e-14)
write.csv(rbind(
  row("negative_binomial", MASS::glm.nb(count ~ x + site + arm + offset(log(years)), d)),
  row("poisson", glm(even ~ x + site + arm, poisson, d)),
  row("proportional_odds", MASS::polr(factor(grade) ~ x + site + arm, d, Hess = TRUE, control = precise)),
  row("cox", coxph(Surv(time, status) ~ x + arm + strata(site), d)),
  row("cox_by_home", coxph(Surv(time, status) ~ x + arm + strata(site), d, cluster = home))
), paths[2], row.names = FALSE)
