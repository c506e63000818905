# Installed packages and their tables.

# The version of an installed package, or else nothing. Its code is not run.
installed_version <- function(package) {
  if (isNamespaceLoaded(package)) {
    unname(getNamespaceVersion(package))
  } else if (is_installed(package)) {
    utils::packageDescription(package, fields = "Version")
  }
}

# Load a package. Returns "", or why it does not load, in R's words.
load_failure <- function(package) {
  tryCatch(
    {
      loadNamespace(package)
      ""
    },
    error = function(condition) enc2utf8(conditionMessage(condition))
  )
}

# The version of R itself.
r_version <- function() as.character(getRversion())

# Whether a package is installed. Its code is not run.
is_installed <- function(package) nzchar(package) && nzchar(system.file(package = package))

# The names of a package's data sets, each with the file that holds it.
package_items <- function(package) {
  items <- utils::data(package = package)$results[, "Item"]
  list(names = sub(" \\(.*\\)$", "", items), files = sub("^.* \\((.*)\\)$", "\\1", items))
}

# A package's table as a list of plain columns, or nothing if the data set is not a table.
package_table <- function(package, name, file) {
  loaded <- new.env()
  utils::data(list = file, package = package, envir = loaded)
  table <- loaded[[name]]
  if (!is.data.frame(table) && !is.matrix(table)) {
    return(NULL)
  }
  table <- as.data.frame(table)
  if (!all(vapply(table, function(cells) is.atomic(cells) && NCOL(cells) == 1, NA))) {
    return(NULL)
  }
  list(names = enc2utf8(names(table)), columns = unname(lapply(table, plain_column)))
}

# A column as doubles, with what it takes to restore its type. Text travels as codes and labels,
# so that every type has the same missing value.
plain_column <- function(cells) {
  kinds <- c("ordered", "factor", "Date", "POSIXct")
  kind <- c(kinds[inherits(cells, kinds, which = TRUE) > 0], typeof(cells))[1]
  zone <- c(attr(cells, "tzone"), "")[1]
  if (is.factor(cells)) {
    cells <- factor(cells, levels(cells))  # a level that is itself NA becomes a missing value
  } else if (!kind %in% c("Date", "POSIXct", "double", "integer", "logical")) {
    kind <- "character"
    cells <- factor(as.character(cells), unique(as.character(cells)))
  }
  labels <- enc2utf8(as.character(levels(cells)))
  list(kind = kind, values = as.double(unclass(cells)), labels = labels, zone = zone)
}
