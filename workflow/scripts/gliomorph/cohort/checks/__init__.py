"""Loading and validation of one scan."""
