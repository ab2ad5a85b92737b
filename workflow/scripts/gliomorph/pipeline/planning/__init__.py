"""The study and its variants, derived from settings and file names before any job."""
