"""The analyses of the paper, and the comparison with its reported values."""
