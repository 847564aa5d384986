"""What the diagnostics found. Scores are probabilities of the positive classes."""

from typing import Literal

from auditor.results.base import Estimate, Record

Grid = tuple[tuple[float, ...], ...]  # rows from the top


class Part(Record, frozen=True):
    """One diagnostic, on a seeded sample of `n` audited rows; or the reason why it did not run."""

    n: int = 0
    reason: str | None = None


class Contrast(Record, frozen=True):
    attribute: str
    source: str
    target: str
    doubts: tuple[str, ...]  # the checks that its edits fail


class Effect(Contrast, frozen=True):
    """The change in score from one setting to the other, with descendants following."""

    mean: Estimate
    size: Estimate  # the mean of its absolute value
    is_cause: bool


class Effects(Part, frozen=True):
    attributes: tuple[Effect, ...] = ()


class DosePoint(Record, frozen=True):
    value: str
    place: float  # the value, or the index of the level
    ace: Estimate
    is_supported: bool


class DoseResponse(Record, frozen=True):
    attribute: str
    is_ordered: bool
    baseline: float  # of a binary attribute, the first level; else the mean over the range
    points: tuple[DosePoint, ...]
    doubts: tuple[str, ...]


class DoseResponses(Part, frozen=True):
    curves: tuple[DoseResponse, ...] = ()


class Mediation(Contrast, frozen=True):
    """total = direct + indirect + remainder."""

    total: Estimate
    direct: Estimate
    indirect: Estimate
    remainder: Estimate
    through: dict[str, Estimate]  # the indirect effect by way of each child alone


class Mediations(Part, frozen=True):
    paths: tuple[Mediation, ...] = ()


class PriorPoint(Record, frozen=True):
    """Mean log-odds, less those at the first setting."""

    value: str
    measured: float
    wanted: float | None  # a monotone prior names no height


class PriorDistance(Record, frozen=True):
    attribute: str
    shape: str
    effect: str
    tolerance: float
    distance: Estimate  # in log-odds
    points: tuple[PriorPoint, ...]
    doubts: tuple[str, ...]


class PriorDistances(Part, frozen=True):
    attributes: tuple[PriorDistance, ...] = ()


class GroupMap(Record, frozen=True):
    attribute: str
    value: str
    n: int
    mean: Grid


class EditAttention(Part, frozen=True):
    """The share of the maps' mass that lies where a test's edit is."""

    test: str
    area: float | None = None  # the edit's share of the image
    before: Estimate | None = None
    after: Estimate | None = None
    is_drawn: bool = False  # with the cue, attention gathers there
    region: Grid = ()
    real: Grid = ()
    edited: Grid = ()


class Attention(Part, frozen=True):
    method: Literal["grad-cam++", "grad-cam", "occlusion"] | None = None
    layer: str | None = None
    note: str | None = None
    empty: int = 0  # maps with no signal
    groups: tuple[GroupMap, ...] = ()
    tests: tuple[EditAttention, ...] = ()


class Baselined(Record, frozen=True):
    name: str
    value: float
    shuffled: float  # the same with shuffled labels


class Tangle(Record, frozen=True):
    attribute: str
    pull: Baselined  # how far it moves the features the label's way, over the label's own move
    shared: Baselined  # the overlap of its top features with the label's
    is_tangled: bool


class Tangles(Part, frozen=True):
    label: str | None = None
    features: int = 0
    is_crowded: bool = False  # there are too few features for each factor to have its own
    scores: tuple[Baselined, ...] = ()
    attributes: tuple[Tangle, ...] = ()


class Lane(Record, frozen=True):
    edited: str
    moved: dict[str, float]  # each visible attribute, as a share of a full change


class Lanes(Part, frozen=True):
    scores: tuple[Baselined, ...] = ()
    matrix: tuple[Lane, ...] = ()


class Diagnostics(Record, frozen=True):
    effects: Effects
    ace: DoseResponses
    mediation: Mediations
    priors: PriorDistances
    attention: Attention
    features: Tangles
    generator: Lanes
