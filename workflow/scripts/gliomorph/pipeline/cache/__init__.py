"""Job hashes and records, the result archive and the directory lock."""
