"""The one error that users are meant to see."""


class InputError(ValueError):
    """Bad input or options. The message is one line that gives the cause and the fix.

    Attributes
    ----------
    with_flags : str
        The message as the command line prints it, with flags in the place of keywords.
    """

    def __init__(self, message: str = "") -> None:
        super().__init__(message)
        self.with_flags = message
