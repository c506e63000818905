# The one way in from Python.

# Call `fun`, and return its value, its warnings and its error as data. Nothing is printed.
call_captured <- function(fun, ...) {
  warnings <- character()
  keep <- function(condition) {
    warnings <<- c(warnings, conditionMessage(condition))
    invokeRestart("muffleWarning")
  }
  hush <- function(condition) invokeRestart("muffleMessage")
  # R's own matrix product gives equal rows equal results. BLAS does not, and so splits ties.
  before <- options(matprod = "internal", OutDec = ".")
  on.exit(options(before))
  outcome <- tryCatch(
    list(value = withCallingHandlers(fun(...), warning = keep, message = hush)),
    error = function(condition) list(error = enc2utf8(conditionMessage(condition))),
    interrupt = function(condition) list(interrupted = TRUE)
  )
  c(outcome, list(warnings = enc2utf8(unique(warnings))))
}

# Evaluate `code` on R's default random stream from `seed`, and leave the session's stream alone.
with_seed <- function(seed, code) {
  before <- globalenv()$.Random.seed
  on.exit(
    if (is.null(before)) {
      rm(".Random.seed", envir = globalenv())
    } else {
      assign(".Random.seed", before, envir = globalenv())
    }
  )
  set.seed(seed, "Mersenne-Twister", "Inversion", "Rejection")
  code
}
