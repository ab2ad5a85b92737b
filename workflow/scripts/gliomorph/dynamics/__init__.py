"""The Neural ODE, its Lyapunov exponents and its attractors."""
