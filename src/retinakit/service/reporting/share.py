"""A proportion that keeps its counts, since 1 of 1 is not the same news as 100 of 100."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Share:
    """A count out of a total."""

    count: int
    total: int

    @classmethod
    def among(cls, answers: Iterable[bool]) -> Self:
        """Count the true answers."""
        listed = list(answers)
        return cls(sum(listed), len(listed))

    def __str__(self) -> str:
        return (
            f"{self.count / self.total:.0%} ({self.count} of {self.total})" if self.total else "-"
        )

    def with_interval(self) -> str:
        """Describe the share with Wilson's 95% interval."""
        from scipy.stats import binomtest  # slow to import

        if not self.total:
            return "-"
        low, high = binomtest(self.count, self.total).proportion_ci(method="wilson")
        return f"{self}, 95% interval {low:.0%} to {high:.0%}"
