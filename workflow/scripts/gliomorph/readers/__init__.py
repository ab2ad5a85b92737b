"""Readers that convert files to typed values."""
