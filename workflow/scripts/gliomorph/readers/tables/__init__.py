"""Cell parsing that the clinical and volume tables share: IDs, dates, units, missing codes."""
