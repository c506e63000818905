# Plain R on completed tables: Rscript pooled_models.R FOLDER. Each line of calls.txt gives a table.
suppressMessages({
  library(mice)
  library(survival)
  library(splines)
})
setwd(commandArgs(TRUE)[1])
long <- read.csv("long.csv", stringsAsFactors = TRUE, check.names = FALSE)
long$grade <- ordered(long$grade, c("low", "middle", "high", "top"))
tables <- split(long[-1], long$.imp)
each <- function(fit, ...) {
  call <- match.call()[-2]
  call[[1]] <- substitute(fit)
  as.mira(lapply(tables, function(table) eval(as.call(c(as.list(call), data = list(table))))))
}
pooled <- function(fits) {
  result <- pool(fits)
  more <- summary(result, conf.int = TRUE)[c("std.error", "statistic", "p.value", "2.5 %", "97.5 %")]
  cbind(result$pooled, setNames(more, c(names(more)[1:3], "conf.low", "conf.high")))
}
design <- function(formula) {
  x <- model.matrix(formula, tables[[1]])
  data.frame(term = colnames(x), t(x))
}
calls <- readLines("calls.txt")
for (k in seq_along(calls)) {
  write.csv(eval(str2lang(calls[k])), paste0(k, ".csv"), row.names = FALSE)
}
