# Print the CPU seconds of one plain mice() call.
# Arguments: a CSV file, m, the iterations, then the columns that are factors.
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1])
factors <- arguments[-(1:3)]
data[factors] <- lapply(data[factors], factor)
run <- function(m, maxit) mice::mice(data, m, maxit = maxit, seed = 1, printFlag = FALSE)
invisible(run(1, 2))
cat(sum(system.time(run(as.integer(arguments[2]), as.integer(arguments[3])))[1:2]))
