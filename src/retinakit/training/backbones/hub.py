"""One error for every way in which fetching weights can fail."""

from collections.abc import Iterator
from contextlib import contextmanager

from retinakit.errors import RetinakitError


class UnavailableWeightsError(RetinakitError):
    """Pretrained weights could not be downloaded."""


@contextmanager
def fetching(
    name: str, advice: str = "Go online once, or choose another --backbone."
) -> Iterator[None]:
    """Turn any failure to download the weights of `name` into an error with `advice`."""
    try:
        yield
    # A proxy's refusal, a broken transfer and a damaged download share no narrower type.
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise UnavailableWeightsError(
            f"The weights of {name} could not be fetched. {advice} ({cause})"
        ) from error
