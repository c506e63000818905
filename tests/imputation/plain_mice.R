# mice as a user calls it, with nothing of pybridge's.
# Arguments: a folder of CSV files, m, the iterations and the seed. Text columns become factors,
# and so do those named in the environment's FACTORS and ORDERED. A file whose name starts with
# "pmm" uses that for every column, and one that starts with "norm" uses that for numbers.
arguments <- commandArgs(TRUE)
settings <- as.integer(arguments[-1])
named <- function(variable, data) intersect(strsplit(Sys.getenv(variable), ",")[[1]], names(data))
for (file in list.files(arguments[1], "csv$", full.names = TRUE)) {
  data <- read.csv(file, na.strings = "", stringsAsFactors = TRUE)
  for (name in named("FACTORS", data)) data[[name]] <- factor(data[[name]])
  for (name in named("ORDERED", data)) data[[name]] <- ordered(data[[name]])
  method <- mice::make.method(data)
  if (startsWith(basename(file), "pmm")) method[method != ""] <- "pmm"
  if (startsWith(basename(file), "norm")) method[method == "pmm"] <- "norm"
  imputed <- mice::mice(
    data, settings[1], method,
    maxit = settings[2], seed = settings[3], printFlag = FALSE,
    quantify = FALSE # PMM matches a factor on its codes, as it always did before mice 3.17
  )
  write.csv(mice::complete(imputed, "long")[names(data)], paste0(file, ".out"), row.names = FALSE)
}
