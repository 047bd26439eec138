"""The exceptions whose messages are written for users."""

from rtvc.core.text import make_printable


class RtvcError(Exception):
    """Bad input or a missing device. The message is one line: what is wrong, and the remedy.

    Messages quote file names and file contents, so control characters in them are escaped.
    """

    def __str__(self) -> str:
        return make_printable(super().__str__())


class OverwriteError(RtvcError):
    """An output would replace an existing file without permission. Its argument states the problem alone."""

    def format_message(self, permission: str) -> str:
        """`permission` is how the caller's interface allows overwriting."""
        return f"{super().__str__()} Choose another output, or pass {permission}."

    def __str__(self) -> str:
        return self.format_message("overwrite=True")
