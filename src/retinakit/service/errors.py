"""Refusals. Their messages are shown to the caller and never logged: they may name a patient."""

from collections.abc import Mapping

from retinakit.errors import RetinakitError


class RefusalError(RetinakitError):
    """A request that was not carried out. The text is kept apart from its values, to translate."""

    def __init__(self, text: str, /, **values: object) -> None:
        super().__init__(text.format_map(values) if values else text)
        self.text, self.values = text, values


class NotLoggedInError(RefusalError):
    """There is no valid session or token."""


class ForbiddenError(RefusalError):
    """The caller's role or site does not allow this."""


class NotFoundError(RefusalError):
    """It does not exist, or it belongs to another site."""


class ConflictError(RefusalError):
    """The request contradicts what is stored."""


class StaleCaseError(ConflictError):
    """The case has changed since the page was opened."""


class QuestionError(ConflictError):
    """A person must choose first. `answers` maps each value of the `answer` field to its label."""

    def __init__(self, text: str, answers: Mapping[str, str]) -> None:
        super().__init__(text)
        self.answers = answers


class TooLargeError(RefusalError):
    """An upload is past a limit."""


class ThrottledError(RefusalError):
    """There have been too many failed logins."""


class UnavailableError(RefusalError):
    """Nothing was stored, and the same request may succeed later."""


class DiskFullError(UnavailableError):
    """The data folder or the database has no room."""

    def __init__(self) -> None:
        super().__init__(
            "The server's disk is full, so nothing was stored. "
            "Keep the photographs, tell the administrator, and send them again later."
        )
