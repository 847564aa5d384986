"""What the further methods found. A part that was not asked for is None."""

from typing import Literal

from auditor.results.base import Estimate, Record, Verdict
from auditor.results.diagnostics import Baselined, Grid, GroupMap, Mediation, Part


class Opinion(Record, frozen=True):
    """One test, on the second generator's edits."""

    test: str
    verdict: Verdict
    counted: Estimate  # the bias on its edits alone
    doubts: tuple[str, ...]  # the checks that they fail
    reading: Literal["agrees", "contradicts", "not settled", "unreliable"]


class SecondOpinion(Part, frozen=True):
    tests: tuple[Opinion, ...] = ()
    boxes: int = 0  # fitting rows that have one
    latents: int = 0  # that are in use
    is_crowded: bool = False  # there are too few for each factor to have its own
    scores: tuple[Baselined, ...] = ()  # of the latents, on `n` rows


class Concept(Record, frozen=True):
    """Its contributions are to the surrogate's log-odds, against an average image's."""

    name: str
    column: str | None  # of the table, if it was taught one
    reading: float | None  # its correlation with that column
    share: float  # the spread of its contribution, over that of the log-odds
    if_positive: float | None  # its mean contribution where the decision is positive
    if_negative: float | None
    place: Grid  # where the decoder draws it


class Concepts(Part, frozen=True):
    is_ante_hoc: bool = False  # they were trained together with the model
    layer: str | None = None
    fidelity: Estimate | None = None  # the share of decisions that the surrogate repeats
    accuracy: Estimate | None = None
    surrogate_accuracy: Estimate | None = None
    concepts: tuple[Concept, ...] = ()
    suggested: tuple[str, ...] = ()  # columns that are worth a test, and have none


class StandIn(Part, frozen=True):
    """Its faithfulness is taken on rows that it was not trained on."""

    explained: float | None = None  # the share of the score's variance
    agreement: float | None = None  # the share of scores on the same side of the threshold
    usual: float | None = None  # the share on the commoner side
    paths: tuple[Mediation, ...] = ()


class CanonicalMaps(Part, frozen=True):
    landmarks: int = 0  # with none, the images are taken as aligned
    overall: Grid = ()
    unaligned: Grid = ()  # the same maps, averaged where they lie in each image
    groups: tuple[GroupMap, ...] = ()


class Extras(Record, frozen=True):
    second_opinion: SecondOpinion | None = None
    concepts: Concepts | None = None
    stand_in: StandIn | None = None
    canonical: CanonicalMaps | None = None
