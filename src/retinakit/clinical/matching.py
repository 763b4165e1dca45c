"""Whether two records are of one patient and visit, contradict each other, or nearly match."""

import re
import unicodedata
from typing import TypeAlias

from retinakit.clinical.dates import day_in
from retinakit.clinical.identity import Identity
from retinakit.clinical.missing import known_id

Words: TypeAlias = tuple[str, ...]

_LONGEST_VISIT = 31  # days; a retake is due within a fortnight
_COPY_OF = re.compile(r"^copy (\(\d+\) )?of ")
_NO_SEX = ("", "o", "u")  # DICOM's "other", and "unknown"


def id_key(text: str) -> str:
    """Equal for two spellings of one id, which may differ in letter case or character width."""
    return unicodedata.normalize("NFKC", text).casefold()


def words_of(text: str) -> Words:
    """The runs of letters and of digits, without case, accents, leading zeros or "Copy of"."""
    folded = _COPY_OF.sub("", unicodedata.normalize("NFKD", text).casefold())
    plain = re.sub("[\u0300-\u036f]", "", folded)
    return tuple(word.lstrip("0") or "0" for word in re.findall(r"\d+|[^\W\d_]+", plain))


def different_people(first: Identity, second: Identity) -> bool:
    """Whether name, birth date, sex or issuer differ, where both records give them."""
    return any(
        one and other and not (one <= other or other <= one)
        for one, other in zip(_personal(first), _personal(second), strict=True)
    )


def different_days(first: Identity, second: Identity) -> bool:
    """Whether two photographs were taken too far apart to belong to one visit."""
    if first.taken == second.taken:
        return False
    one, other = day_in(first.taken), day_in(second.taken)
    return bool(one and other and abs(one - other).days > _LONGEST_VISIT)


def could_be_one_visit(first: Identity, second: Identity) -> bool:
    """Whether site and visit agree, or differ only in spelling or in what one leaves out."""
    days = day_in(first.visit), day_in(second.visit)
    same_day = days[0] is not None and days[0] == days[1]
    return _overlap(first.site, second.site) and (same_day or _overlap(first.visit, second.visit))


def _personal(identity: Identity) -> list[set[str]]:
    """As sets, since a name's parts come in any order and a middle name may be left out."""
    born, sex = identity.birth_date, id_key(known_id(identity.sex))[:1]
    return [
        set(words_of(known_id(identity.name))),
        {str(day_in(born) or words_of(born))} if known_id(born) else set(),
        {sex}.difference(_NO_SEX),
        {id_key(known_id(identity.issuer))} - {""},
    ]


def _overlap(first: str, second: str) -> bool:
    """Whether the words of one run inside those of the other."""
    one, other = ("".join(f" {word}" for word in words_of(x)) + " " for x in (first, second))
    return one in other or other in one
