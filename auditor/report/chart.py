"""Where each bias and its interval lie on a shared axis, in per cent of its width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from auditor.results import TestResult


@dataclass(frozen=True)
class Axis:
    limit: float

    @classmethod
    def of(cls, tests: Sequence[TestResult]) -> "Axis":
        ends = [abs(end or 0) for test in tests for end in (test.bias.low, test.bias.high)]
        widest = max(*ends, *(1.5 * test.tolerance for test in tests))
        return cls(min(1, math.ceil(10 * widest) / 10))

    def place(self, value: float) -> str:
        return f"{50 + 48 * value / self.limit:.2f}%"

    def stretch(self, low: float, high: float) -> str:
        """CSS for a box from low to high."""
        return f"left: {self.place(low)}; width: {48 * (high - low) / self.limit:.2f}%"
