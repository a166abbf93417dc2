"""A measured figure, and whether it meets its target."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """One with neither `least` nor `most` has no target. NaN meets none."""

    name: str
    value: float
    unit: str = ""
    least: float | None = None
    most: float | None = None

    @property
    def misses(self) -> bool:
        too_low = self.least is not None and not self.value >= self.least
        return too_low or (self.most is not None and not self.value <= self.most)

    def __str__(self) -> str:
        bounds = {"at least": self.least, "at most": self.most}
        target = " and ".join(f"{word} {x:,g}" for word, x in bounds.items() if x is not None)
        value = f"{self.value:,.0f}" if self.value >= 1000 else f"{self.value:.3g}"
        value = "not measured" if math.isnan(self.value) else f"{value} {self.unit}".strip()
        verdict = "MISSED" if self.misses else "holds" if target else ""
        return f"{verdict:7}{self.name}: {value}" + (f" (target: {target})" if target else "")
