"""Results and visits as HTML for Jupyter, styled inline so that the notebook's own look stays."""

from retinakit.reports.pages import render
from retinakit.reports.screening.report import Pictures, pictures_of
from retinakit.reports.screening.summary import summarise
from retinakit.reports.screening.wording import Wording
from retinakit.screening.result import Result
from retinakit.screening.visits import Visit


def result_html(result: Result) -> str:
    """A photograph and its heatmap, with its findings and notes."""
    return _rendered([result], None)


def visit_html(visit: Visit) -> str:
    """A visit's verdict above each of its photographs."""
    return _rendered(list(visit.results), visit)


def _rendered(results: list[Result], visit: Visit | None) -> str:
    words = Wording.read()
    summary = visit and summarise(visit, words)
    context = {"results": results, "summary": summary, "words": words, "pictures_of": _pictures}
    return render("screening-notebook.html", context)


def _pictures(result: Result) -> Pictures | None:
    if result.picture is None and result.screen_again:
        again = result.screen_again()
        # The file may have been replaced since.
        unchanged = (again.vessels, again.quality) == (result.vessels, result.quality)
        return pictures_of(again) if unchanged else None
    return pictures_of(result)
