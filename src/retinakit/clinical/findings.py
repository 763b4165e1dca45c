"""Which conditions to report, after Cen et al. 2021."""

from retinakit.clinical.conditions import (
    CLASS_COUNT,
    CONDITIONS,
    DR_CLASS,
    HEALTHY_CLASS,
    Condition,
    most_urgent_first,
)
from retinakit.clinical.probabilities import Probabilities

_POSITIVE = 0.5
# Classes that look alike and seldom occur together: only the likeliest of a group is reported.
_EXCLUSIVE = ({1, 2}, {4, 5}, {4, 7}, {5, 6}, {6, 8}, {10, 12, 13, 14})


def find_conditions(
    probabilities: Probabilities, referral_threshold: float
) -> tuple[Condition, ...]:
    """At least one condition; all are referable or none is, so nothing contradicts a referral."""
    if probabilities.referable < referral_threshold:
        return (_likeliest_within(HEALTHY_CLASS, probabilities),)

    chance = probabilities.classes.item
    diseases = [c for c in range(CLASS_COUNT) if c != HEALTHY_CLASS]
    positive = {c for c in diseases if chance(c) > _POSITIVE} or {max(diseases, key=chance)}
    if chance(DR_CLASS) >= referral_threshold:  # a diabetic programme asks about it on its own
        positive.add(DR_CLASS)
    for group in _EXCLUSIVE:
        if rivals := sorted(group & positive, key=chance):
            positive -= set(rivals[:-1])
    return most_urgent_first(_likeliest_within(c, probabilities) for c in positive)


def _likeliest_within(class_index: int, probabilities: Probabilities) -> Condition:
    members = [n for n, condition in enumerate(CONDITIONS) if condition.class_index == class_index]
    return CONDITIONS[max(members, key=probabilities.within.item)]
