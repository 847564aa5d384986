"""Real and edited images side by side, for the annex."""

import base64
from dataclasses import dataclass

import numpy as np

from auditor.data.encoding import Array
from auditor.png import as_png

PAIRS = 8
SHOWN_SIDE = 224


@dataclass(frozen=True)
class Picture:
    pixels: Array  # uint8, (C, H, W)
    decision: str
    score: float

    def data_uri(self, description: str) -> str:
        content = as_png(self.pixels, description, SHOWN_SIDE)
        return "data:image/png;base64," + base64.b64encode(content).decode()


@dataclass(frozen=True)
class Gallery:
    test: str
    typical: list[tuple[Picture, Picture]]
    strongest: list[tuple[Picture, Picture]]


def choose_pairs(score_changes: Array, flipped: Array) -> tuple[Array, Array]:
    """Rows drawn at random, and the flips whose score moved most."""
    typical = np.random.default_rng(0).permutation(len(flipped))[:PAIRS]
    order = np.argsort(-np.abs(score_changes), kind="stable")
    return typical, order[flipped[order]][:PAIRS]
