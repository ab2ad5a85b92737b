"""Glioma morphodynamics: from MRI to fractal dimension and Lyapunov exponents."""

__version__ = "0.3.0"
