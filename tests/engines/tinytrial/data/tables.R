people <- data.frame(
  c(1L, NA, -3L),
  c(0.1, 1e300, NA),
  c(NA, TRUE, FALSE),
  c("NA", NA, "Gr\u00f6\u00dfe"),
  factor(c("10", NA, "2"), levels = c("2", "10", "nobody")),
  factor(c("low", "high", NA), levels = c("low", "high"), ordered = TRUE),
  as.Date(c("1969-12-31", NA, "2020-02-29")),
  as.POSIXct(c("2020-07-01 12:30:00", NA, "2020-01-01 00:00:00"), tz = "UTC"),
  NA_character_
)
names(people) <- c("week 4", "a\"b", "1st", "Gr\u00f6\u00dfe", "dose", "grade", "day", "at", "none")
numbers <- 1:3
