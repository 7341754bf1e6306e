"""The one error that users are meant to see."""


class InputError(ValueError):
    """Bad input or options. The message is one line that gives the cause and the fix."""
