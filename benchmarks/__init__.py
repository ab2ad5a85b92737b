"""Measurements of speed and of repeatability."""
