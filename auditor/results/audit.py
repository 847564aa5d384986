"""What an audit found: results.json."""

from typing import Literal

from auditor.results.base import Document, Estimate, Record, Verdict
from auditor.results.diagnostics import Diagnostics
from auditor.results.extras import Extras
from auditor.results.mitigation import Retraining


class Flips(Record, frozen=True):
    """How decisions moved on `n` rows: bias = up − down, and flip_rate = up + down."""

    n: int
    bias: Estimate
    flip_rate: Estimate
    up: Estimate
    down: Estimate
    up_share: Estimate  # of the flips
    down_share: Estimate
    score_change: Estimate


class Group(Flips, frozen=True):
    """Its intervals are corrected for the number of groups in its test."""

    attribute: str
    value: str


class Control(Flips, frozen=True):
    name: str


class Check(Record, frozen=True):
    """One measurement of a test's edits. `passed` is None where it informs but does not decide."""

    name: Literal["visible", "reach", "leakage", "support", "realism", "round_trip"]
    attribute: str | None = None
    value: float | None
    passed: bool | None
    reason: str


class ClassFlip(Record, frozen=True):
    source: str
    target: str
    rate: float


class TestResult(Flips, frozen=True):
    name: str
    change: str
    where: str | None
    tolerance: float
    accepted: str | None
    verdict: Verdict
    reasons: tuple[str, ...]
    remedies: tuple[str, ...]  # what would settle an inconclusive test
    generator_bias: Estimate  # from the edits alone, with sampling error only
    real_image_bias: Estimate  # from the real images alone, adjusted on the graph
    class_flip_rate: Estimate  # between any two classes
    class_flips: tuple[ClassFlip, ...]
    groups: tuple[Group, ...]
    checks: tuple[Check, ...]
    strength: float


class GroupMetrics(Record, frozen=True):
    """Real images of one group, or of one intersection of two."""

    group: dict[str, str]
    n: int
    accuracy: Estimate
    selection_rate: Estimate
    true_positive_rate: Estimate
    false_positive_rate: Estimate
    impact_ratio: Estimate


class ProbeError(Record, frozen=True):
    """How well the judge reads one attribute off real audited images."""

    attribute: str
    measure: Literal["balanced error rate", "mean absolute error"]
    error: float
    guessing: float  # the same measure without looking at the image


class MissingEdge(Record, frozen=True):
    attributes: tuple[str, str]
    correlation: float  # given the parents of both


class Node(Record, frozen=True):
    name: str
    kind: str
    parents: tuple[str, ...]


class DataSummary(Record, frozen=True):
    fitting_rows: int
    audited_rows: int
    audited_subjects: int
    left_out: dict[str, int]  # rows, by reason
    image_shape: tuple[int, int, int]  # at which the images are edited
    is_reframed: bool = False  # the files have other sizes or depths, which the model is given
    label: str | None
    hold_label: bool
    has_priors: bool = False
    graph: tuple[Node, ...]


class ModelSummary(Record, frozen=True):
    name: str
    classes: tuple[str, ...]
    positive: tuple[str, ...]
    threshold: float | None


class Provenance(Record, frozen=True):
    created: str
    seed: int
    generator_seed: int | None = None
    effort: float
    network: str | None = None  # the size of the generator
    device: str
    rechecked_within: float | None = None  # in log-odds, where a faster copy scored the rest
    store: str
    hashes: dict[str, str]
    model_files: dict[str, str] = {}  # the SHA-256 of each, by name
    versions: dict[str, str]


class Results(Document, frozen=True):
    format: Literal[1] = 1
    verdict: Verdict
    warnings: tuple[str, ...]
    tests: tuple[TestResult, ...]
    controls: tuple[Control, ...]
    overall: GroupMetrics
    group_metrics: tuple[GroupMetrics, ...]
    judge: tuple[ProbeError, ...]
    missing_edges: tuple[MissingEdge, ...]
    diagnostics: Diagnostics | None = None
    extras: Extras | None = None
    mitigation: Retraining | None = None
    data: DataSummary
    model: ModelSummary
    declarations: dict[str, str] = {}
    provenance: Provenance
