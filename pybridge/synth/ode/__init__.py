"""Treatment-guided MultiNODEs: a latent ODE for whole trajectories, after Wendland et al. (2022).

Backpropagation is written out in NumPy. The network is so small that a framework takes longer to
load and compile it than to train it.
"""
