# Interferon gamma in chronic granulomatous disease: recurrent infections as start-stop rows.
source("results.R")
patients <- transform(read_table("patients.csv"), treat = factor(treat, c("placebo", "rIFN-g")))
rows <- merge(patients, read_table("infections.csv"), by = "id")
infections <- c(tapply(rows$status, factor(rows$id, patients$id), sum, default = 0))
days <- c(tapply(rows$tstop, factor(rows$id, patients$id), max))

for (v in c("age", "height", "weight")) means("1 Baseline", v, patients[[v]], patients$treat)
percents("1 Baseline, shares", "Female", patients$sex == "female", patients$treat)
percents("1 Baseline, shares", "X-linked", patients$inherit == "X-linked", patients$treat)
attempt(effects("2 Andersen-Gill", coxph(Surv(tstart, tstop, status) ~ treat, rows, cluster = id), "treat"))
means("3 Infections", "Per person", infections, patients$treat)
means("3 Infections", "Days followed", days, patients$treat)
percents("3 Infections, shares", "Any", infections > 0, patients$treat)

attempt(effects("Other", coxph(Surv(tstop, status) ~ treat, subset(rows, enum == 1)), "treat", "First infection"))
attempt(effects("Other", coxph(Surv(tstart, tstop, status) ~ treat + age + inherit, rows, cluster = id), ".", "Adjusted"))
attempt(effects("Other", coxph(Surv(tstop - tstart, status) ~ treat + I(enum > 1), rows, cluster = id), ".", "Gap times"))
attempt(effects("Other", MASS::glm.nb(infections ~ treat + offset(log(days)), patients), "treat", "Rate"))
