# Writes three trials of the survival package as folders of CSV files: `Rscript folders.R FOLDER`.
suppressWarnings(library(survival))
write_folder <- function(name, ...) {
  folder <- file.path(commandArgs(trailingOnly = TRUE)[1], name)
  dir.create(folder, showWarnings = FALSE, recursive = TRUE)
  tables <- list(...)
  for (table in names(tables))
    write.csv(tables[[table]], file.path(folder, paste0(table, ".csv")), row.names = FALSE, na = "")
}
each_person <- function(rows, leaving) rows[!duplicated(rows$id), setdiff(names(rows), leaving)]

intervals <- c("tstart", "tstop", "enum", "status")
write_folder("cgd", patients = each_person(cgd, intervals), infections = cgd[c("id", intervals)])
measured <- setdiff(names(pbcseq), c("id", "trt", "age", "sex", "futime", "status"))
write_folder("pbc", patients = each_person(pbcseq, measured), visits = pbcseq[c("id", measured)])
write_folder("colon",
  patients = each_person(colon, c("study", "time", "status", "etype")),
  endpoints = with(colon, data.frame(id, endpoint = c("recurrence", "death")[etype], time, status))
)
