"""What a model decided, row by row."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from auditor.config import Model
from auditor.data.encoding import Array, with_rows


@dataclass(frozen=True)
class Decisions:
    score: Array  # the probability of the positive classes together
    positive: Array  # 1 or 0
    predicted: Array  # the index of the class

    def __getitem__(self, rows: Array | slice) -> "Decisions":
        return Decisions(*(each[rows] for each in vars(self).values()))

    def replacing(self, rows: Array, new: "Decisions") -> "Decisions":
        pairs = zip(vars(self).values(), vars(new).values(), strict=True)
        return Decisions(*(with_rows(old, rows, values) for old, values in pairs))

    @classmethod
    def joined(cls, parts: Iterable["Decisions"]) -> "Decisions":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @classmethod
    def of(cls, probabilities: Array, model: Model) -> "Decisions":
        is_positive = np.array(model.is_positive)
        score = probabilities[:, is_positive].sum(1)
        if model.threshold is not None:
            # The threshold picks the side, and the likeliest class on that side wins.
            same_side = is_positive == (score >= model.threshold)[:, None]
            probabilities = np.where(same_side, probabilities, -1)
        predicted = probabilities.argmax(1)
        return cls(score, is_positive[predicted].astype(int), predicted)
