# mice on a table that pybridge has prepared. Columns are known by position, categories by code.

# `job` has the fields of `Chains` in pybridge/engines/protocol.py, with an entry per column in each
# list, and NULL for none. Returns each imputed column's values, (imputed cells, m), their moments,
# the terms that its model always used, the events that mice logged, and the random stream's state.
run_mice <- function(job, m, iterations, seed) {
  data <- as_table(job$values, job$contrasts, job$sorted_as)
  columns <- seq_along(job$imputers)
  targets <- which(nzchar(job$imputers))
  bundled <- targets[job$bundled[targets] > 0]
  masked <- targets[colSums(job$absent)[targets] > 0 | rowSums(job$predictors != 0)[targets] == 0]

  # mice can leave out whole rows only. It also skips a row in which a predictor is missing, so a
  # constant "mask" that is missing in a column's absent cells keeps them out of that one model.
  # A mask also stands in where a column has no predictor, which mice would refuse.
  for (j in masked) data[[paste0("mask", j)]] <- ifelse(job$absent[, j] > 0, NA, 0)
  uses <- matrix(0, ncol(data), ncol(data), dimnames = list(names(data), names(data)))
  uses[columns, columns] <- job$predictors
  uses[cbind(masked, length(columns) + seq_along(masked))] <- 1
  where <- matrix(FALSE, nrow(data), ncol(data), dimnames = list(NULL, names(data)))
  where[, columns] <- job$where > 0

  # mice finds an imputer by its name, on the search path.
  used <- new.env()
  found <- list(
    mice.impute.screened = screened_imputer(used, screen = !job$as_mice),
    passive = passive_imputer(job$compute, data)
  )
  method <- post <- stats::setNames(character(ncol(data)), names(data))
  for (j in targets) {
    method[j] <- if (j %in% bundled) "screened" else sub(".*::", "", job$imputers[j])
    if (job$imputers[j] == "passive") {
      parents <- paste0(", ", names(data)[job$parents[[j]] + 1], collapse = "", recycle0 = TRUE)
      method[j] <- sprintf("~ I(passive(%d, %s%s))", j, names(data)[j], parents)
    } else if (!j %in% bundled) {
      found[[paste0("mice.impute.", method[j])]] <- find_imputer(job$imputers[j])
    }
    if (!is.null(ends <- job$bounds[[j]])) {
      post[j] <- sprintf("imp[[j]][, i] <- pmin(pmax(imp[[j]][, i], %a), %a)", ends[1], ends[2])
    }
  }
  attach(found, name = "pybridge", warn.conflicts = FALSE)
  on.exit(detach("pybridge"))
  blots <- lapply(stats::setNames(bundled, names(data)[bundled]), function(j) {
    # From 3.17, mice matches a factor on canonical scores, unless `quantify` is FALSE.
    own <- list(
      column = names(data)[j], imputer = job$imputers[j],
      nnet.MaxNWts = 1e6, polr.to.loggedEvents = TRUE, quantify = FALSE
    )
    if (own$imputer == "pmm") own[c("donors", "matchtype")] <- list(job$donors, job$matchtype)
    if (is.null(job$shifts[[j]])) {
      return(own)
    }
    own$imputer <- paste0("mnar.", own$imputer)
    c(own, list(ums = "0+1*shift", umx = cbind(shift = job$shifts[[j]])))
  })

  # A method that only R has need not agree with the Python engine, so it rounds as in plain R.
  others <- job$imputers[setdiff(targets, bundled)]
  if (any(others != "passive")) {
    before <- options(matprod = "default")
    on.exit(options(before), add = TRUE)
  }
  if (is.null(job$stream) && any(grepl("pan", others))) reset_pan()

  # `eps = 0` turns off mice's own choice of predictors.
  settings <- c(list(printFlag = FALSE), if (!job$as_mice) list(eps = 0))
  with_seed(seed, {
    # Constant and collinear columns have been dealt with, and mice would leave them missing.
    set_stream(job$stream)
    imputed <- mice::mice(
      data,
      m = m, maxit = 0, method = method, predictorMatrix = uses, where = where, post = post,
      ignore = if (!is.null(job$ignore)) job$ignore > 0,
      visitSequence = c(names(data)[job$visit + 1], names(data)[-targets]), # one name is a keyword
      blots = blots, remove.constant = FALSE, remove.collinear = FALSE
    )
    if (!is.null(job$start)) {
      for (j in targets) {
        imputed$imp[[j]][] <- lapply(seq_len(m), function(i) like(data[[j]], job$start[[j]][i, ]))
      }
      set_stream(job$stream)
      imputed$lastSeedValue <- globalenv()$.Random.seed
    }
    imputed <- do.call(mice::mice.mids, c(list(quote(imputed), maxit = iterations), settings))
    stream <- globalenv()$.Random.seed[-1]
  })
  events <- unique(imputed$loggedEvents[c("dep", "out")])
  list(
    cells = lapply(targets, function(j) {
      vapply(imputed$imp[[j]], as_codes, double(sum(where[, j])), levels(data[[j]]))
    }),
    means = lapply(targets, function(j) imputed$chainMean[j, , ] - is.factor(data[[j]])),
    variances = lapply(targets, function(j) imputed$chainVar[j, , ]),
    used = lapply(names(data)[targets], function(name) used[[name]]),
    split = match(used$split, names(data)) - 1,
    event_columns = match(events$dep, names(data)) - 1,
    event_messages = as.character(events$out),
    stream = ifelse(is.na(stream), 2^31, stream %% 2^32)
  )
}

# Column j is named "v<j>_", counting from 0. A level's label is its place in `sorted_as`, or else
# its code, padded with zeros because mice sorts labels as text.
as_table <- function(values, contrasts, sorted_as) {
  columns <- lapply(seq_len(ncol(values)), function(j) {
    cells <- ifelse(is.na(values[, j]), NA_real_, values[, j])
    if (is.null(contrasts[[j]])) {
      return(cells)
    }
    codes <- seq_len(nrow(contrasts[[j]])) - 1
    places <- if (is.null(sorted_as[[j]])) codes else sorted_as[[j]]
    cells <- factor(cells, codes, sprintf("%04d", places))
    stats::contrasts(cells) <- contrasts[[j]]
    cells
  })
  stats::setNames(list2DF(columns), paste0("v", seq_along(columns) - 1, "_"))
}

as_codes <- function(cells, levels = base::levels(cells)) {
  if (is.null(levels)) as.double(cells) else match(as.character(cells), levels) - 1
}

# Numbers or codes, as cells of this column.
like <- function(column, cells) {
  cells[is.na(cells)] <- NA
  if (is.factor(column)) factor(levels(column)[cells + 1], levels(column)) else cells
}

set_stream <- function(words) {
  if (!is.null(words)) {
    signed <- suppressWarnings(as.integer(words - 2^32 * (words >= 2^31))) # -2^31 is stored as NA
    assign(".Random.seed", c(globalenv()$.Random.seed[1], signed), envir = globalenv())
  }
}

# The pan package makes normal variates in pairs, and keeps a spare one whatever the next seed is.
# Use it up, as if R had just started. This small fit takes an odd number of them, so it has two
# results in turn, and 5.419856 is the one that starts without a spare and leaves one.
reset_pan <- function() {
  fit <- function() {
    prior <- list(a = 1, Binv = 1, c = 1, Dinv = 1)
    pan::pan(c(1, 2, 4, 3, 6, 9, NA), rep(1:2, 3:4), matrix(1, 7), 1, 1, prior, 1, iter = 1)$y[7]
  }
  fit()
  if (abs(fit() - 5.419856) < 1e-4) fit()
}

# What a passive column's formula calls. pybridge computes it, so no user's text is ever R code.
passive_imputer <- function(compute, data) {
  function(j, own, ...) {
    like(data[[j]], compute(j - 1, length(own), as.double(unlist(lapply(list(...), as_codes)))))
  }
}

# The function behind a method such as "2l.pan" or "miceadds::2l.pmm", or NULL.
find_imputer <- function(method) {
  name <- paste0("mice.impute.", sub(".*::", "", method))
  package <- if (grepl("::", method)) sub("::.*", "", method) else "mice"
  if (requireNamespace(package, quietly = TRUE)) get0(name, asNamespace(package), "function")
}

has_imputer <- function(method) !is.null(find_imputer(method))

# Run a script that pybridge has written, and return the numbers and codes of its `completed`.
run_script <- function(script, seed) {
  scope <- new.env(parent = globalenv())
  options(matprod = "default") # unless the script sets it; `call_captured` puts it back
  if (grepl("2l[a-z.]*pan", script)) reset_pan()
  with_seed(seed, eval(parse(text = script), scope))
  as.double(data.matrix(scope$completed[names(scope$data)]))
}
