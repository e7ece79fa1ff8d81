"""The error that a user sees."""


class EanbsError(Exception):
    """A problem that the user can mend. The command line prints it without a traceback."""
