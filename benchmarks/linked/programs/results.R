# What the programs share. Each is run as `Rscript PROGRAM.R FOLDER`, and prints its results as CSV.
suppressWarnings(library(survival))
folder <- commandArgs(trailingOnly = TRUE)[1]
cat("table,row,estimate,se,unit\n")

read_table <- function(file) {
  path <- file.path(folder, file)
  as.data.frame(switch(tools::file_ext(file),
    xpt = haven::read_xpt(path), rda = get(load(path)), csv = read.csv(path)
  ))
}

result <- function(table, row, estimate, se, unit = "SE") {
  write.table(data.frame(table, row, estimate, se, unit), sep = ",", qmethod = "double",
              row.names = FALSE, col.names = FALSE)
}

# The coefficients whose names match.
effects <- function(table, fit, pattern, of = "") {
  terms <- grep(pattern, names(coef(fit)), value = TRUE)
  result(table, trimws(paste(of, terms)), coef(fit)[terms], sqrt(diag(vcov(fit)))[terms])
}

means <- function(table, row, x, arm) {
  se <- function(v) sd(v, na.rm = TRUE) / sqrt(sum(!is.na(v)))
  result(table, paste0(row, ", ", levels(arm)), tapply(x, arm, mean, na.rm = TRUE), tapply(x, arm, se))
}

percents <- function(table, row, yes, arm) {
  p <- tapply(yes, arm, mean)
  result(table, paste0(row, ", ", levels(arm)), 100 * p, 100 * sqrt(p * (1 - p) / c(table(arm))), "points")
}

# On Fisher's scale, on which a perfect one would be infinite.
correlation <- function(table, row, x, y) {
  r <- cor(x, y, use = "complete.obs", method = "spearman")
  result(table, row, atanh(min(r, 0.99)), 1 / sqrt(sum(complete.cases(x, y)) - 3))
}

# An analysis that fails loses its rows, and the comparison counts them.
attempt <- function(analysis) invisible(try(analysis))
