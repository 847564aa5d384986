"""What an audit found. These types are results.json, and all that a report reads."""

from pathlib import Path
from typing import Literal

import pydantic

from auditor.errors import InputError

Verdict = Literal["pass", "fail", "inconclusive"]


class _Record(pydantic.BaseModel, frozen=True, allow_inf_nan=False):
    pass


class Estimate(_Record, frozen=True):
    """A figure with its 95% interval, or else the reason why there is none."""

    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None


class Flips(_Record, frozen=True):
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


class Check(_Record, frozen=True):
    """One measurement of a test's edits. `passed` is None where it informs but does not decide."""

    name: Literal["visible", "reach", "leakage", "support", "realism", "round_trip"]
    attribute: str | None = None
    value: float | None
    passed: bool | None
    reason: str


class ClassFlip(_Record, frozen=True):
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


class GroupMetrics(_Record, frozen=True):
    """Real images of one group, or of one intersection of two."""

    group: dict[str, str]
    n: int
    accuracy: Estimate
    selection_rate: Estimate
    true_positive_rate: Estimate
    false_positive_rate: Estimate
    impact_ratio: Estimate


class ProbeError(_Record, frozen=True):
    """How well the judge reads one attribute off real audited images."""

    attribute: str
    measure: Literal["balanced error rate", "mean absolute error"]
    error: float
    guessing: float  # the same measure without looking at the image


class MissingEdge(_Record, frozen=True):
    attributes: tuple[str, str]
    correlation: float  # given the parents of both


class Node(_Record, frozen=True):
    name: str
    kind: str
    parents: tuple[str, ...]


class DataSummary(_Record, frozen=True):
    fitting_rows: int
    audited_rows: int
    audited_subjects: int
    left_out: dict[str, int]  # rows, by reason
    image_shape: tuple[int, int, int]  # at which the images are edited
    is_reframed: bool = False  # the files have other sizes or depths, which the model is given
    label: str | None
    hold_label: bool
    graph: tuple[Node, ...]


class ModelSummary(_Record, frozen=True):
    name: str
    classes: tuple[str, ...]
    positive: tuple[str, ...]
    threshold: float | None


class Provenance(_Record, frozen=True):
    created: str
    seed: int
    effort: float
    device: str
    store: str
    hashes: dict[str, str]
    versions: dict[str, str]


class Results(_Record, frozen=True):
    format: Literal[1] = 1
    verdict: Verdict
    warnings: tuple[str, ...]
    tests: tuple[TestResult, ...]
    controls: tuple[Control, ...]
    overall: GroupMetrics
    group_metrics: tuple[GroupMetrics, ...]
    judge: tuple[ProbeError, ...]
    missing_edges: tuple[MissingEdge, ...]
    data: DataSummary
    model: ModelSummary
    provenance: Provenance

    def save(self, path: Path) -> None:
        path.write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: Path | str) -> "Results":
        try:
            return cls.model_validate_json(Path(path).read_bytes())
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from error
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            if first["loc"] == ("format",):
                problem = f"has format {first['input']!r}, from a later release. Upgrade to open it"
            else:
                place = ".".join(map(str, first["loc"])) or "the file"
                problem = f"is damaged, or holds no audit's results ({place}: {first['msg']})"
            raise InputError(f"{path} {problem}.") from error
