"""The geometry of the figures, so that the templates only place it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from auditor.results import DoseResponse, Estimate, Grid, Lane, Retraining

# Dark to light, so that it reads in grey and for every kind of colour vision.
HEAT = ((20, 14, 54), (98, 28, 112), (180, 54, 95), (240, 120, 45), (252, 230, 120))
SHADES = 12
MOST_LANES = 14


@dataclass(frozen=True)
class Axis:
    """From −limit to limit, in per cent of its width."""

    limit: float

    @classmethod
    def of(cls, figures: Iterable[Estimate], least: float = 0.1) -> "Axis":
        ends = [abs(end or 0) for each in figures for end in (each.low, each.high)]
        return cls(math.ceil(10 * max([least, *ends])) / 10)

    def place(self, value: float) -> str:
        return f"{50 + 48 * value / self.limit:.2f}%"

    def stretch(self, low: float, high: float) -> str:
        """CSS for a box from low to high."""
        return f"left: {self.place(low)}; width: {48 * (high - low) / self.limit:.2f}%"


@dataclass(frozen=True)
class Plot:
    """A box of 100 by 60 units, with y upwards."""

    xs: tuple[float, float]
    ys: tuple[float, float]

    def x(self, value: float) -> float:
        return round(float(np.interp(value, self.xs, (3, 97))), 2)

    def y(self, value: float) -> float:
        return round(float(np.interp(value, self.ys, (58, 2))), 2)

    def points(self, xs: Iterable[float], ys: Iterable[float | None]) -> str:
        return " ".join(f"{self.x(x)},{self.y(y or 0)}" for x, y in zip(xs, ys, strict=True))


@dataclass(frozen=True)
class Curve:
    plot: Plot
    line: str
    band: str
    supported: list[tuple[float, float]]  # left and width


def dose_curve(response: DoseResponse, axis: Axis) -> Curve:
    xs, figures = [x.place for x in response.points], [x.ace for x in response.points]
    plot = Plot((xs[0], xs[-1]), (-axis.limit, axis.limit))
    outline = [each.high for each in figures] + [each.low for each in reversed(figures)]
    edges = [plot.x(x) for x in (xs[0], *np.convolve(xs, [0.5, 0.5], "valid"), xs[-1])]
    flags = np.array([False, *(point.is_supported for point in response.points), False])
    runs = np.flatnonzero(flags[1:] != flags[:-1]).reshape(-1, 2)
    return Curve(
        plot,
        plot.points(xs, [each.estimate for each in figures]),
        plot.points(xs + xs[::-1], outline),
        [(edges[start], round(edges[end] - edges[start], 2)) for start, end in runs],
    )


@dataclass(frozen=True)
class TradeOff:
    plot: Plot
    dots: list[tuple[int, float, float, bool]]  # number, x, y, and whether it was chosen
    line: str  # through the trials of λ
    least: float  # where the budget ends


def trade_off(record: Retraining) -> TradeOff:
    xs = [trial.accuracy for trial in record.trials]
    ys = [(trial.bias if record.tests else trial.distance) or 0 for trial in record.trials]
    least = max(xs[0] - record.budget, min(xs) - 0.05)
    plot = Plot((min(*xs, least) - 0.005, min(max(xs) + 0.005, 1)), (0, 1.1 * max(*ys, 0.01)))
    dots = [
        (number, plot.x(x), plot.y(y), number > 1 and trial.penalty == record.penalty)
        for number, (trial, x, y) in enumerate(zip(record.trials, xs, ys, strict=True), 1)
    ]
    dots.sort(key=lambda dot: dot[3])  # the chosen one on top
    return TradeOff(plot, dots, plot.points(xs[2:], ys[2:]), plot.x(least))


def peak(grids: Iterable[Grid]) -> float:
    return max((cell for grid in grids for row in grid for cell in row), default=0)


def shades(grid: Grid, top: float) -> list[tuple[str, str]]:
    """A colour and an SVG path for each shade. Each lies on the darker ones, so no seam shows."""
    levels = np.round(np.array(grid) / top * (SHADES - 1))
    layers = []
    for level in np.unique(levels):
        padded = np.pad(levels >= level, [(0, 0), (1, 1)])
        rows, columns = np.nonzero(padded[:, 1:] != padded[:, :-1])
        runs = zip(rows[::2], columns[::2], columns[1::2], strict=True)
        path = "".join(f"M{start} {row}H{end}v1H{start}z" for row, start, end in runs)
        layers.append((heat_colour(level / (SHADES - 1)), path))
    return layers


def heat_colour(share: float) -> str:
    stops = np.linspace(0, 1, len(HEAT))
    return "#" + bytes(round(np.interp(share, stops, x)) for x in zip(*HEAT, strict=True)).hex()


def shown_lanes(matrix: Sequence[Lane]) -> tuple[list[Lane], list[str]]:
    """The rows and columns of the leakage matrix; of a large one, those that leak most."""

    def leak(name: str) -> float:
        cells = ((lane.edited, *cell) for lane in matrix for cell in lane.moved.items())
        return max(
            (x for row, column, x in cells if row != column and name in (row, column)), default=0
        )

    names = list(
        dict.fromkeys([*(x.edited for x in matrix), *(k for x in matrix for k in x.moved)])
    )
    kept = sorted(names, key=leak, reverse=True)[:MOST_LANES]
    return [x for x in matrix if x.edited in kept], [name for name in names if name in kept]
