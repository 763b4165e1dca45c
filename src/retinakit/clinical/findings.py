"""Which conditions to report, and how urgently. More of any disease never lowers the urgency."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import TypeAlias

from retinakit.clinical.conditions import (
    CLASS_COUNT,
    CONDITION_BY_ID,
    CONDITIONS,
    DR_CLASS,
    HEALTHY_CLASS,
    IS_URGENT,
    Condition,
    Urgency,
    highest_urgency,
    most_urgent_first,
)
from retinakit.clinical.probabilities import Probabilities

Thresholds: TypeAlias = Mapping[str, float]
"""By the name of a score of `Probabilities`, or by a condition's id. `referable` is required."""

PLAIN_BLUR = CONDITION_BY_ID["29.0"]
PLAUSIBLE = 0.25
"""Below this, a finding is only the closest match."""

_LIKELY = 0.5
_DIABETIC_SCORES = ("referable_dr", "sight_threatening_dr", "oedema")
# Classes that look alike and seldom occur together (Cen et al. 2021).
_RIVALS = ({1, 2}, {4, 5}, {4, 7}, {5, 6}, {6, 8}, {10, 12, 13, 14})
_IS_DISEASE = [each.referable and each != PLAIN_BLUR for each in CONDITIONS]
_DISEASES = list(compress(CONDITIONS, _IS_DISEASE))
_URGENT = list(compress(CONDITIONS, IS_URGENT))
_IS_GRAVE = [each.urgency.rank >= Urgency.SEMI_URGENT.rank for each in CONDITIONS]
_GRAVE = list(compress(CONDITIONS, _IS_GRAVE))


def find_conditions(probabilities: Probabilities, thresholds: Thresholds) -> tuple[Condition, ...]:
    """At least one condition; all are referable or none is, so nothing contradicts a referral."""
    named = set(_past_own_thresholds(probabilities, thresholds))
    if any(getattr(probabilities, x) >= thresholds[x] for x in _DIABETIC_SCORES if x in thresholds):
        named.add(_likeliest_within(DR_CLASS, probabilities))
    urgent = "urgent" in thresholds and probabilities.urgent >= thresholds["urgent"]
    referred = urgent or any(each.referable for each in named)
    if not referred and probabilities.referable < thresholds["referable"]:
        return _gravest_of_each_class([_likeliest_within(HEALTHY_CLASS, probabilities), *named])

    named = {each for each in named if each.referable} | _likely(probabilities, thresholds)
    if "urgent" in thresholds:
        chance = dict(zip(CONDITIONS, probabilities.conditions.tolist(), strict=True))
        if urgent:  # each may have a deadline of its own
            named |= {each for each in _URGENT if chance[each] >= PLAUSIBLE}
        # Blur must not crowd out a disease, and a finding must explain the urgency.
        if chance[closest := max(_DISEASES, key=chance.__getitem__)] >= PLAUSIBLE:
            named.add(closest)
        urgency = supported_urgency(probabilities, thresholds)
        if all(each.urgency.rank < urgency.rank for each in named):
            named.add(max(_URGENT if urgency is Urgency.URGENT else _GRAVE, key=chance.__getitem__))
    return _gravest_of_each_class(named)


def supported_urgency(probabilities: Probabilities, thresholds: Thresholds) -> Urgency:
    """A referral's urgency, from the chance that anything so grave is there.

    An urgent condition that reaches a threshold of its own is urgent too. A screener with no
    threshold for `urgent` leaves the urgency to its findings' names.
    """
    reached = highest_urgency(_past_own_thresholds(probabilities, thresholds))
    if reached is Urgency.URGENT or probabilities.urgent >= thresholds.get("urgent", 0):
        return Urgency.URGENT
    grave = probabilities.of_any(_IS_GRAVE)
    return Urgency.SEMI_URGENT if grave >= PLAUSIBLE else Urgency.ROUTINE


def has_likely_disease(probabilities: Probabilities) -> bool:
    """Whether any class of disease, leaving plain blur aside, is more likely than not."""
    return bool(probabilities.by_class(_IS_DISEASE).max() > _LIKELY)


def _past_own_thresholds(chances: Probabilities, thresholds: Thresholds) -> Iterator[Condition]:
    for condition, chance in zip(CONDITIONS, chances.conditions, strict=True):
        if condition.id in thresholds and chance >= thresholds[condition.id]:
            yield condition


def _likely(probabilities: Probabilities, thresholds: Thresholds) -> set[Condition]:
    """The likely diseases, or else the closest match, without those that a rival explains."""
    chance = probabilities.classes.item
    diseases = [number for number in range(CLASS_COUNT) if number != HEALTHY_CLASS]
    classes = {x for x in diseases if chance(x) > _LIKELY} or {max(diseases, key=chance)}
    if chance(DR_CLASS) >= thresholds.get("referable_dr", thresholds["referable"]):
        classes.add(DR_CLASS)  # a diabetic programme asks about it on its own
    likely = [_likeliest_within(number, probabilities) for number in classes]
    return {each for each in likely if not _explained_away(each, likely, probabilities)}


def _explained_away(
    finding: Condition, others: Sequence[Condition], chances: Probabilities
) -> bool:
    """Whether a likelier rival is there. A milder one never displaces a graver finding."""
    return any(
        {finding.class_index, other.class_index} <= group
        and chances.classes[other.class_index] > chances.classes[finding.class_index]
        and other.urgency.rank >= finding.urgency.rank
        for other in others
        for group in _RIVALS
    )


def _likeliest_within(class_index: int, probabilities: Probabilities) -> Condition:
    members = [n for n, condition in enumerate(CONDITIONS) if condition.class_index == class_index]
    return CONDITIONS[max(members, key=probabilities.within.item)]


def _gravest_of_each_class(findings: Iterable[Condition]) -> tuple[Condition, ...]:
    gravest: dict[int, Condition] = {}
    for finding in most_urgent_first(findings):
        gravest.setdefault(finding.class_index, finding)
    return tuple(gravest.values())
