# R's own draws, one a line, in the order that test_stream.py asks for them.
set.seed(as.integer(commandArgs(TRUE)))
draws <- c(runif(5), rnorm(50))
for (size in c(1, 2, 5, 1015, 32768, 32769, 70000)) {
  draws <- c(draws, sample.int(size, 40, replace = TRUE), sample.int(size))
}
for (df in c(1, 2, 3, 7, 8, 26, 27, 1000)) draws <- c(draws, rchisq(400, df))
cat(sprintf("%.17g", c(draws, runif(1))), sep = "\n")
