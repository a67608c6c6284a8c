class Error(Exception):
    """A failure, with the message that the command line prints.

    Its `kind` is "invalid_input", "unsupported", "usage", "out_of_memory" or "internal".
    """

    __module__ = "circlet"
    kind: str = "invalid_input"


class Notice(UserWarning):
    """What the command line prints on standard error as a note."""

    __module__ = "circlet"
