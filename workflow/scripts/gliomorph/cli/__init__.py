"""The `gliomorph` command."""
