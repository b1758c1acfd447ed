"""Failures that are shown to the user as a message, without a traceback."""


class LabError(Exception):
    """The lab could not do what was asked."""


class UsageError(LabError):
    """The request itself is wrong."""


class Unavailable(LabError):
    """This machine lacks something that the bed needs."""
