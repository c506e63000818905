# The peers that are R packages: `Rscript peers.R FUNCTION M ITERATIONS`, in a table's folder.
# A function reads its input and returns the work, which is timed as job.py times Python's.
arguments <- commandArgs(TRUE)
m <- as.integer(arguments[2])
iterations <- as.integer(arguments[3])

imputing <- function() {
  loadNamespace("mice")
  table <- read.csv("trial.csv", na.strings = "", stringsAsFactors = TRUE)
  binary <- vapply(table, function(x) is.numeric(x) && all(x %in% c(0, 1, NA)), TRUE)
  table[binary] <- lapply(table[binary], factor)
  function() mice::mice(table, m = m, maxit = iterations, printFlag = FALSE, seed = 1)
}

impute <- function() {
  imputed <- imputing()
  function() mice::complete(imputed(), "long")
}

pooled <- function() {
  imputed <- imputing()
  function() summary(mice::pool(with(imputed(), lm(score ~ arm + x0))), conf.int = TRUE)
}

impute_fit <- function() {
  imputed <- imputing()
  function() {
    chains <- imputed()
    print(summary(mice::pool(with(chains, lm(score ~ arm + x0))), conf.int = TRUE))
    mice::complete(chains, "long")
  }
}

imputation_page <- function() {
  imputed <- imputing()
  loadNamespace("lattice")
  function() {
    chains <- imputed()
    pdf("peer.pdf")
    print(plot(chains))
    print(mice::densityplot(chains))
    dev.off()
    mice::complete(chains, "long")
  }
}

ampute <- function() {
  loadNamespace("mice")
  table <- data.matrix(read.csv("complete.csv"))
  later <- grep("^week|^score", colnames(table))
  patterns <- 1 - diag(ncol(table))[later, ]
  function() mice::ampute(table, 0.25, patterns)$amp
}

visits <- function() {
  suppressMessages(library(mmrm))
  rows <- read.csv("visits.csv")
  rows[c("id", "visit", "arm")] <- lapply(rows[c("id", "visit", "arm")], factor)
  rows
}
model <- y ~ x0 * visit + arm * visit + us(visit | id)

kenward_roger <- function() {
  rows <- visits()
  function() {
    fit <- mmrm(model, rows, method = "Kenward-Roger", vcov = "Kenward-Roger-Linear")
    df_1d(fit, replace(numeric(length(coef(fit))), range(grep("arm", names(coef(fit)))), 1))
  }
}

# Conditional mean imputation refits the model without each person. This is those fits alone.
jackknife <- function() {
  rows <- visits()
  function() {
    start <- mmrm(model, rows)$theta_est
    refit <- function(id) mmrm(model, rows[rows$id != id, ], start = start, method = "Residual")
    for (id in levels(rows$id)) refit(id)
  }
}

now <- function() sum(proc.time()[1:2])
record <- function(name, seconds) {
  cat(sprintf('{"%s": %.4f}\n', name, seconds), file = "times.json", append = TRUE)
}
work <- get(arguments[1])()
record("ready", ready <- now())
result <- work()
record("warm", least <- now() - ready)
if (is.data.frame(result)) write.csv(result, "job.csv", row.names = FALSE)
record("cold", now())
spent <- if (least < 3) 0 else Inf
while (spent < 0.2) {
  seconds <- max(sum(system.time(work(), gcFirst = FALSE)[1:2]), 0.001)
  record("warm", least <- min(least, seconds))
  spent <- spent + seconds
}
