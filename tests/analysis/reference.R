# Answers for test_against_r.py, from R's own functions: Rscript reference.R TABLE.csv ANSWERS.csv
paths <- commandArgs(TRUE)
suppressMessages(library(mice))
library(survival)
d <- read.csv(paths[1])
d$flag <- factor(d$flag)
pooled <- function(name, fits) {
  row <- subset(pool(fits)$pooled, term == "arm")
  data.frame(name, estimate = row$estimate, error = sqrt(row$t), df = row$df, fmi = row$fmi)
}
imputed <- function(columns, ...) {
  mice(d[columns], m = 4, maxit = 3, seed = 7, printFlag = FALSE, ...)
}
d$hazard <- nelsonaalen(d, time, status)
d$event <- factor(d$event)
d$status <- factor(d$status)
cox <- function(tables) lapply(complete(tables, "all"), function(table) {
  coxph(Surv(d$time, d$status == 1) ~ x + z + flag + arm, table)
})
before <- c("x", "z", "flag", "arm")
timed <- c(before, "hazard", "status")
shifted <- function(column, imputer) {
  method <- make.method(d[timed])
  method[column] <- imputer
  imputed(timed, method = method, blots = setNames(list(list(ums = "-1.5")), column))
}
write.csv(rbind(
  pooled("linear", with(imputed(c(before, "y")), lm(y ~ x + z + flag + arm))),
  pooled("logistic", with(imputed(c(before, "event")), glm(event ~ x + z + flag + arm, binomial))),
  pooled("cox", cox(imputed(timed))),
  pooled("z", cox(shifted("z", "mnar.norm"))),
  pooled("flag", cox(shifted("flag", "mnar.logreg")))
), paths[2], row.names = FALSE)
