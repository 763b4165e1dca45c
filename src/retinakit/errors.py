"""The errors that a user can act on. Anything else is a bug."""

from typing import Self


class RetinakitError(Exception):
    """Arguments or data that cannot be used. The message names the cause and the way out."""


class MissingExtraError(RetinakitError):
    """An optional part of the package is not installed."""

    @classmethod
    def needed_by(cls, purpose: str, extra: str) -> Self:
        """The error that says how to install `extra`."""
        return cls(
            f"{purpose} needs the `{extra}` extra. "
            f'In the retinakit folder, run: pip install ".[{extra}]"'
        )


class UnreadableImageError(RetinakitError):
    """One image cannot be decoded; a batch records the reason and goes on."""
