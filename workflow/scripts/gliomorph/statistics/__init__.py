"""Cohort statistics. Functions take tables and return tables."""
