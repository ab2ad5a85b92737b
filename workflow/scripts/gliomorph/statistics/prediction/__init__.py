"""Penalised prediction models of binary and survival targets, and their validation."""
