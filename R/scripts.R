# Functions from users' scripts, for simulation studies.

loaded_scripts <- new.env()

# The function `name` of a script. `texts` holds the script and then the files that it sources.
script_function <- function(key, files, texts, name) {
  if (is.null(loaded_scripts[[key]])) {
    outer <- new.env(parent = globalenv())
    script <- new.env(parent = outer)
    run <- function(k) {
      code <- parse(text = texts[[k]], srcfile = files[[k]], keep.source = FALSE, encoding = "UTF-8")
      eval(code, script)
    }
    outer$source <- function(file, ...) {
      if (is.character(file) && file %in% files) {
        invisible(run(match(file, files)))
      } else {
        stop("name the file in quotes, as in source(\"helpers.R\"), and see that it exists")
      }
    }
    with_seed(0, run(1))
    loaded_scripts[[key]] <- script
  }
  found <- get0(name, loaded_scripts[[key]], mode = "function", inherits = FALSE)
  if (is.null(found)) stop("the script defines no such function")
  found
}

# The names of its parameters, and whether each lacks a default.
script_formals <- function(key, files, texts, name) {
  found <- as.list(formals(script_function(key, files, texts, name)))
  required <- vapply(found, function(default) identical(default, quote(expr = )), NA)
  list(names = enc2utf8(as.character(names(found))), required = unname(required))
}

# Call it from a seed. The arguments go by name, so that no message spells out a table.
script_call <- function(key, files, texts, name, names, values, seed) {
  fun <- script_function(key, files, texts, name)
  given <- list2env(stats::setNames(lapply(values, script_argument), names), parent = globalenv())
  arguments <- stats::setNames(lapply(names, as.name), names)
  script_result(with_seed(seed, do.call(fun, arguments, envir = given)))
}

script_argument <- function(value) {
  if (value[[1]] == "plain") {
    return(value[[2]])
  }
  list2DF(stats::setNames(lapply(value[[3]], typed_column), value[[2]]))
}

# The reverse of `plain_column`.
typed_column <- function(column) {
  cells <- column[[2]]
  cells[is.na(cells)] <- NA
  labels <- column[[3]]
  switch(column[[1]],
    double = cells,
    logical = as.logical(cells),
    POSIXct = .POSIXct(cells, "UTC"),
    factor(cells, seq_along(labels), labels, ordered = column[[1]] == "ordered")
  )
}

# A fitted model's estimate, standard error and df, as a matrix with a row per coefficient.
coefficient_table <- function(fit) {
  estimate <- stats::coef(fit)
  estimate <- estimate[!is.na(estimate)]
  se <- sqrt(diag(stats::vcov(fit)))[names(estimate)]
  uses_t <- "t value" %in% colnames(stats::coef(summary(fit)))
  cbind(estimate, se, df = if (uses_t) stats::df.residual(fit) else Inf)
}

script_result <- function(value) {
  if (inherits(value, c("lm", "coxph"))) value <- coefficient_table(value)
  if (is.matrix(value) && !is.null(rownames(value)) && !is.null(colnames(value))) {
    value <- lapply(stats::setNames(nm = rownames(value)), function(term) value[term, ])
  }
  names <- enc2utf8(as.character(names(value)))
  if (is.data.frame(value)) {
    list(table = list(names = names, columns = unname(lapply(value, plain_column))))
  } else if (is.list(value)) {
    list(names = names, items = unname(lapply(value, script_result)))
  } else if (is.numeric(value) || is.logical(value)) {
    list(names = names, values = as.double(value))
  } else {
    list(names = character(), values = class(value)[1])
  }
}
