"""Readers of image and mask files."""
