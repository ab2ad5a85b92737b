"""Repeatability, site effects and controls of the measures."""
