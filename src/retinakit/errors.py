"""The errors that a user can act on. Anything else is a bug."""


class RetinakitError(Exception):
    """Arguments or data that cannot be used. The message names the cause and the way out."""


class UnreadableImageError(RetinakitError):
    """One image cannot be decoded; a batch records the reason and goes on."""
