# Adjuvant therapy of colon cancer: times to recurrence and to death.
source("results.R")
patients <- transform(read_table("patients.csv"), rx = factor(rx, c("Obs", "Lev", "Lev+5FU")))
times <- split(merge(patients, read_table("endpoints.csv"), by = "id"), ~endpoint)

for (v in c("age", "nodes")) means("1 Baseline", v, patients[[v]], patients$rx)
for (v in c("sex", "obstruct", "node4")) percents("1 Baseline, shares", v, patients[[v]] == 1, patients$rx)
for (endpoint in names(times)) attempt({
  rows <- times[[endpoint]]
  effects("2 Hazard ratios", coxph(Surv(time, status) ~ rx, rows), "rx", endpoint)
  percents("3 Events", endpoint, rows$status == 1, rows$rx)
  effects("Other: prognosis", coxph(Surv(time, status) ~ rx + age + sex + node4 + extent, rows), ".", endpoint)
})
attempt({
  both <- merge(times$recurrence, times$death[c("id", "time", "status")], by = "id", suffixes = c("", ".death"))
  percents("Other: both times", "Recurrence after death", both$time > both$time.death, both$rx)
  percents("Other: both times", "Recurred and died", both$status & both$status.death, both$rx)
  means("Other: after recurrence", "Days", with(both, ifelse(status == 1, time.death - time, NA)), both$rx)
})
