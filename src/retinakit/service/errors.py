"""Refusals. Their messages are shown to the caller and never logged: they may name a patient."""

from retinakit.errors import RetinakitError


class NotLoggedInError(RetinakitError):
    pass


class ForbiddenError(RetinakitError):
    pass


class NotFoundError(RetinakitError):
    """Also for what belongs to another site, whose existence is not to be revealed."""


class ConflictError(RetinakitError):
    pass


class TooLargeError(RetinakitError):
    pass


class ThrottledError(RetinakitError):
    pass


class UnavailableError(RetinakitError):
    """Nothing was stored, and the same request may succeed later."""


class DiskFullError(UnavailableError):
    def __init__(self) -> None:
        super().__init__(
            "The server's disk is full, so nothing was stored. "
            "Keep the photographs, tell the administrator, and send them again later."
        )
