"""One image's decision, and the single changes that would have altered it."""

from typing import Literal

from auditor.results.base import Document, Record


class Change(Record, frozen=True):
    attribute: str
    value: str
    place: float  # the value, or the index of the level
    follows: dict[str, str]  # the descendants that change with it
    decision: str
    score: float
    alters: bool
    trust: Literal["good", "limited", "poor", "unseen"]
    doubts: tuple[str, ...]


class Explanation(Document, frozen=True):
    format: Literal[1] = 1
    created: str
    model: str
    model_hash: str
    decision: str
    confidence: float  # the model's probability of that class
    positive: tuple[str, ...]
    score: float
    threshold: float | None
    attributes: dict[str, str]
    sources: dict[str, Literal["table", "given", "estimated"]]
    was_fitted_on: bool
    changes: tuple[Change, ...]
    declarations: dict[str, str] = {}
    map_method: str | None
    map_note: str | None
    deletion: dict[str, float] = {}  # by map, where several were joined; lower is better
    concepts: dict[str, float] = {}  # what each adds to the log-odds of the decision
    is_ante_hoc: bool = False  # those were trained together with the model
    is_repeated: bool | None = None  # their surrogate makes the same decision
