"""The 39 conditions of Cen et al. 2021, in 30 classes."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class Urgency(StrEnum):
    """How soon an eye should be seen, least urgent first."""

    OBSERVATION = "observation"
    ROUTINE = "routine"
    SEMI_URGENT = "semi-urgent"
    URGENT = "urgent"

    @property
    def rank(self) -> int:
        """From 0 for observation to 3 for urgent."""
        return list(Urgency).index(self)


HEALTHY_CLASS = 0
DR_CLASS = 1
DISC_CLASS = 10
BLUR_CLASS = 29


@dataclass(frozen=True)
class Condition:
    """One of the 39 findings. Its id is its class's number, then its own within the class."""

    id: str
    name: str
    urgency: Urgency

    @property
    def class_index(self) -> int:
        """The number of its class, from 0 to 29."""
        return int(self.id.partition(".")[0])

    @property
    def referable(self) -> bool:
        """Whether it is a reason to see an eye doctor."""
        return self.class_index != HEALTHY_CLASS

    @property
    def needs_attention(self) -> bool:
        """Whether it needs a referral or a follow-up."""
        return self.urgency is not Urgency.OBSERVATION


CONDITIONS = (
    Condition("0.0", "Normal", Urgency.OBSERVATION),
    Condition("0.1", "Tessellated fundus", Urgency.OBSERVATION),
    Condition("0.2", "Large optic cup", Urgency.ROUTINE),
    Condition("0.3", "Mild diabetic retinopathy", Urgency.ROUTINE),
    Condition("1.0", "Moderate diabetic retinopathy", Urgency.SEMI_URGENT),
    Condition("1.1", "Severe or proliferative diabetic retinopathy", Urgency.URGENT),
    Condition("2.0", "Branch retinal vein occlusion", Urgency.SEMI_URGENT),
    Condition("2.1", "Central retinal vein occlusion", Urgency.SEMI_URGENT),
    Condition("3", "Retinal artery occlusion", Urgency.URGENT),
    Condition("4", "Rhegmatogenous retinal detachment", Urgency.URGENT),
    Condition("5.0", "Central serous chorioretinopathy", Urgency.SEMI_URGENT),
    Condition("5.1", "Vogt-Koyanagi-Harada disease", Urgency.URGENT),
    Condition("6", "Maculopathy", Urgency.URGENT),
    Condition("7", "Epiretinal membrane", Urgency.SEMI_URGENT),
    Condition("8", "Macular hole", Urgency.URGENT),
    Condition("9", "Pathological myopia", Urgency.SEMI_URGENT),
    Condition("10.0", "Possible glaucoma", Urgency.URGENT),
    Condition("10.1", "Optic atrophy", Urgency.SEMI_URGENT),
    Condition("11", "Severe hypertensive retinopathy", Urgency.URGENT),
    Condition("12", "Disc swelling and elevation", Urgency.URGENT),
    Condition("13", "Dragged disc", Urgency.ROUTINE),
    Condition("14", "Congenital disc abnormality", Urgency.ROUTINE),
    Condition("15.0", "Retinitis pigmentosa", Urgency.ROUTINE),
    Condition("15.1", "Bietti crystalline dystrophy", Urgency.ROUTINE),
    Condition("16", "Peripheral retinal degeneration and break", Urgency.SEMI_URGENT),
    Condition("17", "Myelinated nerve fibres", Urgency.ROUTINE),
    Condition("18", "Vitreous particles", Urgency.SEMI_URGENT),
    Condition("19", "Fundus neoplasm", Urgency.URGENT),
    Condition("20", "Massive hard exudates", Urgency.SEMI_URGENT),
    Condition("21", "Yellow-white spots or flecks", Urgency.SEMI_URGENT),
    Condition("22", "Cotton-wool spots", Urgency.SEMI_URGENT),
    Condition("23", "Vessel tortuosity", Urgency.SEMI_URGENT),
    Condition("24", "Chorioretinal atrophy or coloboma", Urgency.SEMI_URGENT),
    Condition("25", "Preretinal haemorrhage", Urgency.URGENT),
    Condition("26", "Fibrosis", Urgency.URGENT),
    Condition("27", "Laser spots", Urgency.ROUTINE),
    Condition("28", "Silicone oil in the eye", Urgency.ROUTINE),
    Condition("29.0", "Blurred fundus", Urgency.SEMI_URGENT),
    Condition("29.1", "Blurred fundus, suspected proliferative retinopathy", Urgency.URGENT),
)
CONDITION_IDS = tuple(condition.id for condition in CONDITIONS)
CONDITION_BY_ID = {condition.id: condition for condition in CONDITIONS}

# The class of each condition, in the order of CONDITIONS.
CLASS_OF_CONDITION = tuple(condition.class_index for condition in CONDITIONS)
CLASS_COUNT = len(set(CLASS_OF_CONDITION))
IS_URGENT = [condition.urgency is Urgency.URGENT for condition in CONDITIONS]


def highest_urgency(findings: Iterable[Condition]) -> Urgency | None:
    """The urgency of the gravest finding; None if there are no findings."""
    return max((finding.urgency for finding in findings), key=lambda u: u.rank, default=None)


def most_urgent_first(findings: Iterable[Condition]) -> tuple[Condition, ...]:
    """The findings without repeats, by urgency and then in the order of CONDITIONS."""
    return tuple(sorted(set(findings), key=lambda c: (-c.urgency.rank, CONDITIONS.index(c))))
