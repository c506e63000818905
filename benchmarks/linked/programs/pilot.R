# The six main tables of the CDISC pilot, and further analyses that a replica does not aim at.
source("results.R")
arms <- c("Placebo", "Xanomeline Low Dose", "Xanomeline High Dose")
arm <- function(x) factor(x, arms, c("Placebo", "Low", "High"))

adsl <- transform(read_table("adsl.xpt"), TRT = arm(TRT01P))
safety <- transform(subset(adsl, SAFFL == "Y"), TRT = arm(TRT01A))

attempt({
  itt <- subset(adsl, ITTFL == "Y")
  for (v in c("AGE", "MMSETOT", "DURDIS", "EDUCLVL", "WEIGHTBL", "HEIGHTBL", "BMIBL"))
    means("1 Demographics", v, itt[[v]], itt$TRT)
  percents("1 Demographics, shares", "Female", itt$SEX == "F", itt$TRT)
  percents("1 Demographics, shares", "White", itt$RACE == "WHITE", itt$TRT)
  for (group in c("<65", "65-80", ">80"))
    percents("1 Demographics, shares", paste("Age", group), itt$AGEGR1 == group, itt$TRT)
  percents("1 Disposition", "Completed week 24", itt$COMP24FL == "Y", itt$TRT)
  percents("1 Disposition", "Efficacy population", itt$EFFFL == "Y", itt$TRT)
  for (reason in c("Completed", "Adverse Event", "Withdrew Consent", "Lack of Efficacy", "Death"))
    percents("1 Disposition", reason, itt$DCREASCD == reason, itt$TRT)
})

attempt({
  adas <- subset(read_table("adqsadas.rda"), EFFFL == "Y" & ITTFL == "Y" & ANL01FL == "Y")
  adas <- transform(adas, TRT = arm(TRTP))
  total <- subset(adas, PARAMCD == "ACTOT")
  week24 <- subset(total, AVISIT == "Week 24")
  effects("2 ADAS-Cog", lm(CHG ~ TRT + factor(SITEGR1) + BASE, week24), "TRT")
  effects("2 ADAS-Cog", lm(CHG ~ TRTPN + factor(SITEGR1) + BASE, week24), "TRTPN", "Dose response")
  means("2 ADAS-Cog, means", "Baseline", week24$BASE, week24$TRT)
  means("2 ADAS-Cog, means", "Change", week24$CHG, week24$TRT)
})

attempt({
  cibic <- subset(read_table("adqscibc.xpt"), EFFFL == "Y" & ITTFL == "Y" & ANL01FL == "Y")
  cibic <- transform(cibic, TRT = arm(TRTP))
  rated24 <- subset(cibic, AVISIT == "Week 24")
  effects("3 CIBIC+", lm(AVAL ~ TRT + factor(SITEGR1), rated24), "TRT")
  effects("3 CIBIC+", lm(AVAL ~ TRTPN + factor(SITEGR1), rated24), "TRTPN", "Dose response")
  means("3 CIBIC+, means", "Week 24", rated24$AVAL, rated24$TRT)
})

attempt({
  adae <- subset(read_table("adae.xpt"), SAFFL == "Y" & TRTEMFL == "Y")
  having <- function(rows) safety$USUBJID %in% adae$USUBJID[rows]
  percents("4 Any adverse event", "Any", having(TRUE), safety$TRT)
  for (term in unique(adae$AEDECOD))
    percents("4 Adverse events", term, having(adae$AEDECOD == term), safety$TRT)
  for (class in unique(adae$AEBODSYS))
    percents("4 Body systems", class, having(adae$AEBODSYS == class), safety$TRT)
})

attempt({
  adtte <- transform(subset(read_table("adtte.xpt"), SAFFL == "Y" & PARAMCD == "TTDE"), TRT = arm(TRTA))
  effects("5 Time to a skin event", coxph(Surv(AVAL, 1 - CNSR) ~ TRT, adtte), "TRT")
  curve <- summary(survfit(Surv(AVAL, 1 - CNSR) ~ TRT, adtte), times = c(30, 90), extend = TRUE)
  result("5 Kaplan-Meier", paste("Day", curve$time, curve$strata), curve$surv, curve$std.err)
})

attempt({
  advs <- transform(subset(read_table("advs.rda"), SAFFL == "Y" & ANL01FL == "Y"), TRT = arm(TRTA))
  last <- subset(advs, AVISIT %in% c("Week 24", "End of Treatment") & !is.na(CHG))
  for (rows in split(last, last[c("PARAMCD", "ATPT", "AVISIT")], drop = TRUE))
    means("6 Vital signs", paste(rows$PARAMCD, rows$ATPT, rows$AVISIT)[1], rows$CHG, rows$TRT)
})

attempt({
  adlb <- subset(read_table("adlbc.rda"), SAFFL == "Y" & !startsWith(PARAMCD, "_"))
  adlb <- transform(adlb, TRT = arm(TRTA), AVISIT = trimws(AVISIT))
  last <- subset(adlb, AVISIT %in% c("Week 24", "End of Treatment"))
  for (rows in split(last, last[c("PARAMCD", "AVISIT")], drop = TRUE))
    means("6 Laboratory values", paste(rows$PARAMCD, rows$AVISIT)[1], rows$CHG, rows$TRT)
})

# Further analyses
of_each <- function(rows, column = "AVAL") rows[[column]][match(adsl$USUBJID, rows$USUBJID)]
attempt({
  other <- "Other: efficacy"
  for (visit in c("Week 8", "Week 16")) {
    effects(other, lm(CHG ~ TRT + BASE, subset(total, AVISIT == visit)), "TRT", paste("ADAS-Cog", visit))
    effects(other, lm(AVAL ~ TRT, subset(cibic, AVISIT == visit)), "TRT", paste("CIBIC+", visit))
  }
  effects(other, lm(CHG ~ TRT + BASE, subset(week24, DTYPE != "LOCF")), "TRT", "Observed cases")
  for (sex in c("F", "M")) effects(other, lm(CHG ~ TRT + BASE, subset(week24, SEX == sex)), "TRT", sex)
  effects(other, glm(CHG <= 0 ~ TRT, binomial, week24), "TRT", "No worse")
  effects(other, lm(CHG ~ TRT + BASE, subset(adas, PARAMCD == "ACITM01" & AVISIT == "Week 24")), "TRT", "Word recall")
})
attempt({
  other <- "Other: safety"
  safety$events <- c(table(factor(adae$USUBJID, safety$USUBJID)))
  effects(other, MASS::glm.nb(events ~ TRT + AGE + offset(log(TRTDUR)), safety), "TRT|AGE", "Event rate")
  effects(other, coxph(Surv(TRTDUR, DCREASCD != "Completed") ~ TRT + AGE, safety), ".", "Dropout")
  effects(other, coxph(Surv(AVAL, 1 - CNSR) ~ TRT + AGE + SEX, adtte), "AGE|SEX", "Skin event")
  effects(other, glm(having(adae$AESEV == "SEVERE") ~ TRT, binomial, safety), "TRT", "Severe event")
  effects(other, glm(having(adae$AEREL == "PROBABLE") ~ TRT, binomial, safety), "TRT", "Related event")
  means(other, "Log duration", log(adae$ADURN), arm(adae$TRTA))
})
attempt({
  other <- "Other: between tables"
  change <- of_each(week24, "CHG")
  correlation(other, "ADAS-Cog with MMSE", of_each(week24, "BASE"), adsl$MMSETOT)
  correlation(other, "ADAS-Cog change with CIBIC+", change, of_each(rated24))
  correlation(other, "ADAS-Cog change with days treated", change, adsl$TRTDUR)
  correlation(other, "Skin event with stopping for an event", of_each(adtte, "CNSR"), adsl$DCREASCD == "Adverse Event")
})
attempt({
  other <- "Other: correlations"
  lab <- function(code, visit = "Baseline") of_each(subset(adlb, PARAMCD == code & AVISIT == visit))
  vital <- function(code, visit = "Baseline") of_each(subset(advs, PARAMCD == code & AVISIT == visit))
  correlation(other, "ALT with AST", lab("ALT"), lab("AST"))
  correlation(other, "Sodium with chloride, week 8", lab("SODIUM", "Week 8"), lab("CL", "Week 8"))
  correlation(other, "Creatinine with urea", lab("CREAT"), lab("BUN"))
  correlation(other, "Creatinine with sex", lab("CREAT"), adsl$SEX == "M")
  correlation(other, "Urate with weight", lab("URATE"), vital("WEIGHT"))
  correlation(other, "Cholesterol, weeks 0 and 24", lab("CHOL"), lab("CHOL", "Week 24"))
  correlation(other, "Systolic with diastolic", vital("SYSBP"), vital("DIABP"))
  correlation(other, "Systolic, weeks 0 and 12", vital("SYSBP"), vital("SYSBP", "Week 12"))
  correlation(other, "Weight, weeks 0 and 24", vital("WEIGHT"), vital("WEIGHT", "Week 24"))
  correlation(other, "Weight in both tables", vital("WEIGHT"), adsl$WEIGHTBL)
})
