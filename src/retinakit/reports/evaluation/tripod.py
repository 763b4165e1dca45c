"""Which items of TRIPOD+AI (Collins et al., BMJ 2024;385:e078378) a report answers."""

from retinakit.reports.document import Section
from retinakit.reports.result_tables import Table
from retinakit.stats.evaluation import Evaluation

_TOPICS = {
    "1, 2": "Title and abstract",
    "3, 4": "Background and objectives",
    "5 to 7": "Data sources, participants and data preparation",
    "8, 9": "Outcome and predictors, and who assessed them",
    "10": "Sample size",
    "11": "Missing data",
    "12a to 12c": "Data partitions, predictors and model building",
    "12d, 23b": "Heterogeneity between clusters such as sites",
    "12e": "Measures and plots of performance",
    "12f, 24": "Model updating",
    "12g, 15": "How predictions and thresholds were obtained",
    "13": "Class imbalance",
    "14": "Fairness",
    "16": "Differences between training and evaluation data",
    "17 to 19": "Ethics, open science, and patient involvement",
    "20": "Flow and characteristics of participants",
    "21": "Participants and outcome events in each analysis",
    "22": "The full model",
    "23a": "Performance with confidence intervals",
    "25 to 27": "Interpretation, limitations and usability",
}


def tripod_section(evaluation: Evaluation) -> Section:
    """The checklist, divided into the items that the report answers and the others."""
    summary, by = evaluation.main.summary, evaluation.plan.by
    answers = {
        "12e": "The Methods section, and the captions.",
        "21": f"{len(summary.table)} rows from {summary.units} independent units"
        + (", and the cases of each class in the per-class table." if summary.counts else "."),
        "23a": "Every table. " + (f"Subgroups: {', '.join(by)}." if by else "Add subgroups."),
        "11": f"{evaluation.main.ungraded} ungraded rows, counted both ways; rows left out are "
        "noted at the top. Say why they are missing.",
    }
    if by:
        answers["14"] = f"Figures by {', '.join(by)}. Describe what was done about any gap."
    if "site" in map(str.casefold, by):
        answers["12d, 23b"] = "Figures by site."
    answered = [[item, topic, answers[item]] for item, topic in _TOPICS.items() if item in answers]
    left = [[item, topic] for item, topic in _TOPICS.items() if item not in answers]
    return Section(
        "TRIPOD+AI",
        "The reporting checklist for prediction models (Collins et al., BMJ 2024;385:e078378).",
        [
            Table("tripod_answered", "Answered here", ["Item", "Topic", "Where"], answered),
            Table("tripod_left", "Left to the author", ["Item", "Topic"], left),
        ],
    )
