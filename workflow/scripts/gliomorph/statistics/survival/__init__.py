"""Kaplan-Meier curves, Cox models and their external validation."""
