"""The replica: a balanced sample from a model, on which the real trial's analyses come out alike.

When a model is fitted, `candidates` lists statistics by priority, and `selection` keeps those that
become its `targets`. `sampling` then draws a pool of people, and `balancing` chooses among them so
that the targets' estimating equations hold.
"""
