"""Tumour growth in space: lesion tracking and the Fisher–KPP model."""
