"""Exceptions whose messages are shown to the user."""


class InputError(Exception):
    """An input file or setting is invalid. The message names the cause and the remedy."""


class NotEstimable(Exception):
    """A statistic cannot be estimated from the cohort. The message gives the reason."""
