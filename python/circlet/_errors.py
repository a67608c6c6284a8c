class Error(Exception):
    """A failure, with the message that the command line prints."""

    __module__ = "circlet"


class Notice(UserWarning):
    """What the command line prints on standard error as a note."""

    __module__ = "circlet"
