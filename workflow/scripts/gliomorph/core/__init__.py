"""Arrays, files, tables, errors, the measure registry and the saved-model format."""
