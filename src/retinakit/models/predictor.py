"""Run a whole model folder: every member, on every test-time view."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from retinakit.clinical.grading import Note
from retinakit.errors import UnreadableImageError
from retinakit.imaging.decode import ImageSource
from retinakit.imaging.pixels import RGB
from retinakit.imaging.preprocessing import Preprocessing, is_blank
from retinakit.models.card import Card
from retinakit.models.outliers import appearance
from retinakit.models.runner import Outputs, Runner


class Predictor:
    """A model folder's networks, ready to run. Threads may share it."""

    def __init__(self, folder: Path, *, concurrent: bool = False, fundus: bool = True) -> None:
        """Without `fundus`, a model of fundus photographs sees whole pictures instead."""
        self.card = Card.read(folder)
        self._members = []
        for graph in (self.card.graphs[name] for name in self.card.members):
            preprocessing = graph.preprocessing if fundus else graph.preprocessing.without_field()
            self._members.append((preprocessing, Runner(folder, graph, concurrent=concurrent)))

    def answer(self, source: ImageSource) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
        """The (outputs,) logits before calibration, and the picture's `appearance`.

        For regression, the logit is the value itself.
        """
        outputs, square = self._run(source)
        passes = [view for member in outputs for view in member]
        logits = mean_logits(np.array([each.logits for each in passes]), self.card.task)
        return logits, appearance(square)

    def features(self, source: ImageSource) -> NDArray[np.float32]:
        """The pooled features, averaged over views, with one member's after another's."""
        outputs, _ = self._run(source)
        return np.concatenate([np.mean([view.features for view in each], 0) for each in outputs])

    def _run(self, source: ImageSource) -> tuple[list[list[Outputs]], RGB]:
        """Each member's outputs for each view, and the first member's square."""
        squares = {how: _square_of(source, how) for how in {how for how, _ in self._members}}
        inputs = {how: how.inputs(square) for how, square in squares.items()}
        outputs = [[run(pixels) for pixels in inputs[how]] for how, run in self._members]
        return outputs, squares[self._members[0][0]]


def inputs_of(source: ImageSource, preprocessing: Preprocessing) -> NDArray[np.float32]:
    """The (views, size, size, 3) inputs for a picture. A blank picture is refused."""
    return preprocessing.inputs(_square_of(source, preprocessing))


def _square_of(source: ImageSource, preprocessing: Preprocessing) -> RGB:
    square = preprocessing.square(source)
    if is_blank(square):  # a network would still answer, and might say "healthy"
        raise UnreadableImageError(Note.BLANK)
    return square


def mean_logits(logits: NDArray[np.floating], task: str) -> NDArray[np.float64]:
    """The logits of the mean probability, from the (..., passes, outputs) of members and views."""
    values = logits.astype(np.float64)
    if task == "regression":
        return np.asarray(values.mean(axis=-2))
    if task == "multilabel":
        yes, no = (np.logaddexp.reduce(-np.logaddexp(0, x), axis=-2) for x in (-values, values))
        return np.asarray(yes - no)
    logs = values - np.logaddexp.reduce(values, axis=-1, keepdims=True)
    return np.asarray(np.logaddexp.reduce(logs, axis=-2) - np.log(values.shape[-2]))
