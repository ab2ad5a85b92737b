"""Discovery, loading and validation of scans and clinical tables."""
