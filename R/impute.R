# mice on a table that pybridge has prepared. Columns are known by position, categories by code.

# `contrasts` holds, for each column, NULL for a number or the contrast matrix of a factor.
# `shifts` holds, for each column, NULL or every row's departure from missing at random.
# Returns each imputed column's values, (missing cells, m), the predictors that its model left out, and
# the events that mice logged.
run_mice <- function(values, absent, contrasts, imputers, predictors, shifts,
                     m, iterations, seed) {
  data <- as_table(values, contrasts)
  targets <- which(nzchar(imputers))
  masked <- targets[colSums(absent)[targets] > 0 | rowSums(predictors)[targets] == 0]

  # mice can leave out whole rows only. It also skips a row in which a predictor is missing, so a
  # constant "mask" that is missing in a column's absent cells keeps them out of that one model.
  # A mask also stands in where a column has no predictor, which mice would refuse.
  for (j in masked) data[[paste0("mask", j)]] <- ifelse(absent[, j] > 0, NA, 0)
  uses <- matrix(0, ncol(data), ncol(data), dimnames = list(names(data), names(data)))
  uses[seq_along(imputers), seq_along(imputers)] <- predictors
  uses[cbind(masked, length(imputers) + seq_along(masked))] <- 1

  blots <- lapply(targets, function(j) {
    if (is.null(shifts[[j]])) {
      return(list(column = names(data)[j], imputer = imputers[j]))
    }
    list(
      column = names(data)[j], imputer = paste0("mnar.", imputers[j]),
      ums = "0+1*shift", umx = cbind(shift = shifts[[j]])
    )
  })
  left_out <- new.env()
  # mice finds an imputer by its name, on the search path.
  attach(list(mice.impute.screened = screened_imputer(left_out)), name = "pybridge")
  on.exit(detach("pybridge"))

  # Constant and collinear columns have been dealt with, and mice would leave them missing.
  # `eps = 0` turns off its own choice of predictors. From 3.17, mice matches a factor on canonical
  # scores unless `quantify = FALSE` keeps it to the levels' codes; older versions ignore that.
  imputed <- with_seed(seed, mice::mice(
    data,
    m = m, maxit = iterations, method = ifelse(seq_along(data) %in% targets, "screened", ""),
    predictorMatrix = uses, blots = stats::setNames(blots, names(data)[targets]),
    printFlag = FALSE, remove.constant = FALSE, remove.collinear = FALSE, eps = 0,
    nnet.MaxNWts = 1e6, polr.to.loggedEvents = TRUE, quantify = FALSE
  ))
  events <- unique(imputed$loggedEvents[c("dep", "out")])
  list(
    cells = lapply(unname(imputed$imp[targets]), function(tables) vapply(
      tables, function(cells) as.double(as.vector(cells)), double(nrow(tables))
    )),
    means = lapply(targets, function(j) imputed$chainMean[j, , ] - is.factor(data[[j]])),
    variances = lapply(targets, function(j) imputed$chainVar[j, , ]),
    left_out = lapply(names(data)[targets], function(name) as.character(left_out[[name]])),
    event_columns = match(events$dep, names(data)) - 1,
    event_messages = as.character(events$out)
  )
}

# Column j is named "v<j>_", counting from 0. A level's label is its code, padded with zeros
# because mice sorts labels as text.
as_table <- function(values, contrasts) {
  columns <- lapply(seq_len(ncol(values)), function(j) {
    cells <- ifelse(is.na(values[, j]), NA, values[, j])
    if (is.null(contrasts[[j]])) {
      return(cells)
    }
    codes <- seq_len(nrow(contrasts[[j]])) - 1
    cells <- factor(cells, codes, sprintf("%04d", codes))
    stats::contrasts(cells) <- contrasts[[j]]
    cells
  })
  stats::setNames(list2DF(columns), paste0("v", seq_along(columns) - 1, "_"))
}
