"""A trial as several linked tables, such as CDISC ADaM data sets, which share a person's id."""
