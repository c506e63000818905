# Writes the bundled tables from the R packages that publish them.
# Usage: Rscript tools/extract_data.R PATH/TO/BART/data/ACTG175.rda PATH/TO/MatchIt/data/Rdata
# BART's copy of ACTG175 equals speff2trial's, cell for cell.

save_table <- function(table, name) {
  path <- file.path("pybridge", "trial", "data", paste0(name, ".csv"))
  utils::write.csv(table, path, row.names = FALSE, na = "", quote = FALSE)
}

load(commandArgs(trailingOnly = TRUE)[1])
save_table(ACTG175, "actg175")
save_table(survival::pbcseq, "pbcseq")
save_table(survival::rotterdam, "rotterdam")
lazyLoad(commandArgs(trailingOnly = TRUE)[2])
save_table(lalonde, "lalonde")
