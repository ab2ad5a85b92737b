"""Figure rendering from result tables and small arrays. No statistics are computed here."""
