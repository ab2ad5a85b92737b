"""The seeded synthetic cohort."""
