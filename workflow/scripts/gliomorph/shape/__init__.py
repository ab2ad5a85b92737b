"""Shape measures of a mask."""
