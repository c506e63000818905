# Print the median CPU seconds of a Kenward-Roger fit by the mmrm package, and its last difference.
# Arguments: a long CSV file, the model's formula, the repeats, then the arm's column and its control.
suppressMessages(library(mmrm))
arguments <- commandArgs(TRUE)
formula <- as.formula(arguments[2])
rows <- read.csv(arguments[1], stringsAsFactors = TRUE)
grouping <- tail(all.vars(formula[[3]][[3]]), 2)
rows[grouping] <- lapply(rows[grouping], factor)
rows[[arguments[4]]] <- relevel(rows[[arguments[4]]], arguments[5])
run <- function(rows) {
  fit <- mmrm(formula, rows, method = "Kenward-Roger", vcov = "Kenward-Roger-Linear")
  arm <- grep(arguments[4], names(coef(fit)))
  df_1d(fit, replace(numeric(length(coef(fit))), range(arm), 1))
}
invisible(run(droplevels(rows[as.integer(rows[[grouping[1]]]) <= 2, ])))
seconds <- numeric(as.integer(arguments[3]))
for (k in seq_along(seconds)) seconds[k] <- sum(system.time(found <- run(rows))[1:2])
cat(median(seconds), found$est, found$se)
