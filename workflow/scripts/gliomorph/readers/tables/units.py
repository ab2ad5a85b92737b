"""Units of time, for table columns and for results in months."""

DAYS_PER_YEAR = 365.25
DAYS_PER_MONTH = DAYS_PER_YEAR / 12
DAYS_PER_UNIT = {"days": 1.0, "weeks": 7.0, "months": DAYS_PER_MONTH, "years": DAYS_PER_YEAR}
MAX_YEARS = 60
MAX_DAYS = MAX_YEARS * DAYS_PER_YEAR
