# Twelve analyses in plain mice: Rscript textbook.R FOLDER. test_textbook.py has each in Python.
suppressMessages({
  library(mice)
  library(survival)
})
options(warn = -1)
quietly <- function(...) mice(..., printFlag = FALSE)
keep <- function(name, imp, fit) {
  files <- file.path(commandArgs(TRUE)[1], paste0(name, c("-tables.csv", "-pooled.csv")))
  write.csv(complete(imp, "long")[names(imp$data)], files[1], row.names = FALSE)
  write.csv(pool(fit)$pooled, files[2], row.names = FALSE)
}

imp <- quietly(nhanes, seed = 23109)
keep("first_example", imp, with(imp, lm(chl ~ age + bmi)))

imp <- quietly(nhanes2, m = 10, seed = 2)
keep("factors", imp, with(imp, glm(hyp ~ bmi + chl, family = binomial)))

imp <- quietly(nhanes, method = c("", "mean", "sample", "norm.predict"), maxit = 2, seed = 3)
keep("ad_hoc_methods", imp, with(imp, lm(chl ~ factor(age) + bmi + hyp)))

post <- make.post(airquality)
post["Ozone"] <- "imp[[j]][, i] <- squeeze(imp[[j]][, i], c(1, 200))"
imp <- quietly(airquality, method = c("norm", "norm.nob", "", "", "", ""), post = post, seed = 4)
keep("bounds", imp, with(imp, lm(log(Ozone) ~ poly(Wind, 2) + Temp + Solar.R)))

data <- boys[c("age", "hgt", "wgt", "bmi", "hc", "tv")]
method <- make.method(data)
method["bmi"] <- "~ I(wgt / (hgt / 100)^2)"
predictors <- make.predictorMatrix(data)
predictors[c("hgt", "wgt"), "bmi"] <- 0
imp <- quietly(data, method = method, predictorMatrix = predictors, seed = 5,
               visitSequence = c("wgt", "hgt", "bmi", "tv", "hc"))
keep("passive", imp, with(imp, glm(tv ~ log(age) + bmi, family = poisson)))

imp <- quietly(boys, m = 3, maxit = 3, seed = 6)
keep("ordered_and_unordered", imp, with(imp, lm(hgt ~ age + gen + reg)))

data <- mammalsleep[-1]
predictors <- make.predictorMatrix(data)
predictors[, "ts"] <- 0
imp <- quietly(data, method = replace(make.method(data), "ts", "~ I(sws + ps)"),
               predictorMatrix = predictors, seed = 7, visitSequence = names(data))
keep("total_of_parts", imp, with(imp, lm(sws ~ log10(bw) + odi)))

data <- transform(brandsma[-(1:2)], sex = factor(sex))
method <- replace(make.method(data), c("sex", "iqv"), c("logreg.boot", "norm.boot"))
imp <- quietly(data, m = 3, maxit = 3, method = method, visitSequence = "monotone", seed = 8,
               predictorMatrix = quickpred(data, mincor = 0.2, minpuc = 0.25, include = "min"))
keep("quickpred", imp, with(imp, lm(lpo ~ iqv * sex + ses)))

where <- is.na(airquality)
where[1:20, "Wind"] <- TRUE
predictors <- make.predictorMatrix(airquality)
predictors[, "Solar.R"] <- 0
imp <- quietly(airquality, where = where, ignore = airquality$Month == 9, seed = 9,
               method = c("pmm", "", "pmm", "", "", ""), predictorMatrix = predictors)
keep("where_and_ignore", imp, with(imp, lm(Ozone ~ Wind + Solar.R)))

data <- walking[order(walking$sex), 1:4]
set.seed(10)
parts <- lapply(split(data, data$sex), quietly, m = 3, maxit = 3)
imp <- rbind(parts[[1]], parts[[2]])
keep("by_group", imp, with(imp, glm(YA == "0" ~ age + sex + YB, family = binomial)))

imp <- quietly(lung[-1], maxit = 3, donors = 10, matchtype = 2, seed = 11)
imp <- mice.mids(imp, maxit = 4, donors = 10, matchtype = 2, printFlag = FALSE)
keep("continued", imp, with(imp, coxph(Surv(time, status) ~ wt.loss + meal.cal + strata(sex))))

data <- brandsma[1:300, c("sch", "lpo", "iqv", "ses")]
predictors <- make.predictorMatrix(data)
predictors[, "sch"] <- c(0, -2, 0, 0)
predictors["lpo", c("iqv", "ses")] <- 2
imp <- quietly(data, m = 2, maxit = 1, method = c("", "2l.norm", "pmm", "midastouch"),
               predictorMatrix = predictors, seed = 12)
keep("other_r_methods", imp, with(imp, lm(lpo ~ iqv + ses)))
