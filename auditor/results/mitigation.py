"""Two audits side by side, and the record of a retraining."""

from typing import Literal

from auditor.results.base import Document, Estimate, Record, Verdict
from auditor.results.extras import Concepts, SecondOpinion


class Standing(Record, frozen=True):
    """One test in one audit."""

    verdict: Verdict
    tolerance: float
    bias: Estimate
    flip_rate: Estimate
    real_image_bias: Estimate


class TestPair(Record, frozen=True):
    name: str
    before: Standing | None  # None where only the other audit has the test
    after: Standing | None


class FigurePair(Record, frozen=True):
    name: str
    before: Estimate
    after: Estimate


class Side(Record, frozen=True):
    model: str
    model_hash: str
    created: str
    verdict: Verdict
    worst_group: str | None
    worst_accuracy: Estimate


class Comparison(Record, frozen=True):
    before: Side
    after: Side
    tests: tuple[TestPair, ...]
    overall: tuple[FigurePair, ...]  # on real images
    groups: tuple[FigurePair, ...]  # accuracy
    priors: tuple[FigurePair, ...]  # distance
    worse: tuple[str, ...]
    caveats: tuple[str, ...]  # what differs besides the model


class Trial(Record, frozen=True):
    """One model on the validation rows. The bias and flips are means over the covered tests."""

    penalty: float | None  # λ: None for the original, and 0 for reweighting alone
    accuracy: float  # reweighted
    plain_accuracy: float
    bias: float | None  # absolute
    flip_rate: float | None
    distance: float | None  # from the priors
    is_within_budget: bool


class Retraining(Document, frozen=True):
    """retraining.json. Where no λ keeps to the budget, there is no model and no comparison."""

    format: Literal[1] = 1
    created: str
    original: str
    method: Literal["counterfactuals", "reweighting"]
    tests: tuple[str, ...]
    priors: tuple[str, ...]
    budget: float
    has_label: bool
    training_rows: int
    paired_rows: int
    validation_rows: int
    steps: int
    seed: int
    trials: tuple[Trial, ...]
    penalty: float | None
    has_fresh_generator: bool  # the audits did not use the one that was trained against
    comparison: Comparison | None = None
    baseline: Comparison | None = None  # of the original with reweighting alone
    balanced: tuple[FigurePair, ...] = ()  # accuracy on the audited rows, reweighted
    second_opinions: tuple[SecondOpinion, SecondOpinion] | None = None  # before and after
    joint: Trial | None = None  # the chosen trial again, trained together with concepts
    concepts: Concepts | None = None
    hashes: dict[str, str]
    versions: dict[str, str]
