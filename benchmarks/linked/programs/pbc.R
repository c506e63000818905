# D-penicillamine in primary biliary cirrhosis: survival, and visits on irregular days.
source("results.R")
patients <- transform(read_table("patients.csv"), trt = factor(trt))
visits <- merge(patients, read_table("visits.csv"), by = "id")
visits <- visits[order(visits$id, visits$day), ]
first <- visits[!duplicated(visits$id), ]

means("1 Baseline", "age", patients$age, patients$trt)
for (v in c("bili", "albumin", "protime", "platelet")) means("1 Baseline", v, first[[v]], first$trt)
percents("1 Shares", "Female", patients$sex == "f", patients$trt)
for (k in 0:2) percents("1 Shares", paste("Status", k), patients$status == k, patients$trt)
attempt(effects("2 Death", coxph(Surv(futime, status == 2) ~ trt, patients), "trt"))

attempt(effects("Other: prognosis", coxph(Surv(futime, status == 2) ~ age + log(bili) + albumin + edema, first), "."))
attempt({
  fit <- nlme::lme(log(bili) ~ trt * I(day / 365), visits, ~ I(day / 365) | id, na.action = na.omit)
  result("Other: course", paste("Bilirubin", names(nlme::fixef(fit))), nlme::fixef(fit), sqrt(diag(vcov(fit))))
})
attempt({
  visits$until <- ave(visits$day, visits$id, FUN = function(day) c(day[-1], NA))
  visits <- transform(visits, died = is.na(until) & status == 2, until = ifelse(is.na(until), futime, until))
  effects("Other: prognosis", coxph(Surv(day, until, died) ~ log(bili) + albumin, subset(visits, until > day)), ".", "Current")
})
means("Other: course", "Visits", c(table(factor(visits$id, patients$id))), patients$trt)
correlation("Other: course", "Bilirubin with AST", first$bili, first$ast)
