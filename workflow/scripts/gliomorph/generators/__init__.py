"""Synthetic sequences of tumour masks."""
