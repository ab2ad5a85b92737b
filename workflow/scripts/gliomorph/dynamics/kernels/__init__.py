"""Fast CPU kernels of the ODE fit. Tests compare each with torchdiffeq or autograd."""
