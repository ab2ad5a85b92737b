"""Clinical tables, and their join with the scans."""
