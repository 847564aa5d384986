"""The sections of audit.toml, as frozen and validated types."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from auditor.errors import InputError, suggestion

MOST_ATTRIBUTES = 100
SMALLEST_SIDE, LARGEST_SIDE = 8, 2048  # of the images that are edited


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context["base"] if info.context else "") / path.expanduser()


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _single(value: Any) -> Any:
    if not isinstance(value, bool | int | float | str):
        raise ValueError(f"{value!r} should be one word or number")
    return value


Location = Annotated[Path, AfterValidator(_beside_config)]
Value = Annotated[bool | int | float | str, BeforeValidator(_single)]
Values = Annotated[tuple[Value, ...], BeforeValidator(_listed), Field(min_length=1)]
Numbers = Annotated[tuple[float, ...], BeforeValidator(_listed), Field(min_length=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
Side = Annotated[int, Field(gt=0, le=8192)]


class Section(
    pydantic.BaseModel, frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True
):
    def _problems(self) -> Iterator[str]:
        """What is wrong with entries that are each valid alone."""
        return iter(())

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if problems := list(self._problems()):
            raise InputError(*problems)
        return self


class Data(Section, frozen=True):
    images: Location | None = None  # may be left out when the images are passed in memory
    table: Location | None = None
    sheet: str | None = None
    image: str | None = None
    label: str | None = None
    subject: str | None = None
    split: str | None = None
    hold_label: bool = True
    box: tuple[str, str, str, str] | None = None  # columns: left, top, right and bottom
    landmarks: tuple[tuple[str, str], ...] = ()  # columns: x and y of each

    def _problems(self) -> Iterator[str]:
        if len(self.landmarks) == 1:
            yield "landmarks has one point, which gives no angle or size. List two or more"


class Source(Section, frozen=True):
    """The part of [model] that says where the model is and how to run it."""

    path: Location | None = None
    hub: str | None = None
    architecture: str | None = None
    factory: str | None = None
    function: str | None = None
    code: Location | None = None  # the folder that a factory or function is found from
    weights: Location | None = None
    weights_key: str | None = None
    head: Annotated[tuple[pydantic.NonNegativeInt | str, ...], BeforeValidator(_listed)] = ()
    resize: Side | None = None
    size: tuple[Side, Side] | None = None
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    channels: Literal[1, 3] | None = None
    mean: Numbers = (0.0,)
    std: Numbers = (1.0,)

    def _problems(self) -> Iterator[str]:
        keys = "path", "hub", "architecture", "factory", "function"
        if len(sources := [key for key in keys if getattr(self, key)]) > 1:
            yield f"{' and '.join(sources)} each name a model. Keep one"
        if self.architecture and not self.weights:
            yield "architecture is an untrained network. Add its weights"
        if self.function and self.weights:
            yield "a function loads its own weights. Remove weights, or use factory"
        if min(self.std) <= 0 or {len(self.mean), len(self.std)} - {1, 3}:
            yield "mean and std take one number or three, and std must be above 0"
        if self.resize and self.size and self.resize < max(self.size):
            yield "resize comes before a centre crop to size, so it cannot be smaller"


class Model(Source, frozen=True):
    classes: Values
    positive: Values
    output: Literal["logits", "probabilities"] = "logits"
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    record: Location | None = None  # of its retraining

    def _problems(self) -> Iterator[str]:
        yield from super()._problems()
        classes = [spelling(name) for name in self.classes]
        if len(classes) < 2 or len(set(classes)) < len(classes):
            yield f"classes is {list(self.classes)}. List two or more, each once"
        elif all(self.is_positive):
            yield "positive lists every class, so nothing can flip. Leave one out"
        for name in self.positive:
            if spelling(name) not in classes:
                hint = suggestion(name, self.classes)
                yield f"positive names {name!r}, which is not in classes. {hint}"

    @property
    def is_positive(self) -> list[bool]:
        positive = {*map(spelling, self.positive)}
        return [spelling(name) in positive for name in self.classes]


Kind = Literal["binary", "categorical", "ordinal", "continuous"]


class Attribute(Section, frozen=True):
    kind: Kind | None = None  # only the label may leave it out
    parents: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    levels: Values | None = None

    def _problems(self) -> Iterator[str]:
        if self.kind == "ordinal" and not self.levels:
            yield "an ordinal attribute needs its order. Add levels = [...]"
        if self.kind == "continuous" and self.levels:
            yield "a continuous attribute has no levels. Remove them, or use ordinal"
        if self.levels and len({*map(spelling, self.levels)}) < len(self.levels):
            yield f"levels is {list(self.levels)}. List each level once"


class Range(Section, frozen=True):
    min: Value | None = None
    max: Value | None = None


def _condition(value: Any) -> Any:
    if isinstance(value, Mapping | Range):
        return Range.model_validate(value)
    return tuple(map(_single, _listed(value)))


class Test(Section, frozen=True):
    name: Annotated[str, Field(min_length=1)]
    set: dict[str, Value] = {}
    shift: dict[str, float] = {}
    where: dict[str, Annotated[Range | tuple[Value, ...], BeforeValidator(_condition)]] = {}
    tolerance: Annotated[float, Field(gt=0, lt=1)] = 0.05
    accepted: Annotated[str, Field(min_length=1)] | None = None

    def _problems(self) -> Iterator[str]:
        if not self.set and not self.shift:
            yield f"{self.name!r} changes nothing. Give it a set or a shift"
        for name in self.set.keys() & self.shift.keys():
            yield f"{self.name!r} both sets and shifts {name!r}. Keep one"

    @property
    def acted_on(self) -> list[str]:
        return [*self.set, *self.shift]


EffectKind = Literal["controlled direct", "natural direct", "total"]


class Prior(Section, frozen=True):
    attribute: str
    shape: Literal["none", "increasing", "decreasing", "curve"]
    effect: EffectKind = "controlled direct"
    curve: tuple[tuple[Value, float], ...] = ()  # settings, and the log-odds that each adds
    reference: Value | None = None
    tolerance: Annotated[float, Field(ge=0)] = 0.0

    def _problems(self) -> Iterator[str]:
        if (self.shape == "curve") != bool(self.curve):
            yield 'shape = "curve" and curve = [[value, log-odds], ...] go together'
        elif self.curve and len({spelling(x) for x, _ in self.curve}) < max(len(self.curve), 2):
            yield "curve needs two or more points, each at its own value"


class RetrainSettings(Section, frozen=True):
    method: Literal["counterfactuals", "reweighting"] = "counterfactuals"
    budget: Annotated[float, Field(ge=0, le=1)] = 0.01
    penalty: Annotated[float, Field(gt=0)] | None = None
    rows: Annotated[int, Field(ge=50)] | None = None
    effort: Annotated[float, Field(gt=0, le=100)] = 1.0


NetworkSize = Literal["small", "large"]


class GeneratorSettings(Section, frozen=True):
    network: NetworkSize | None = None
    effort: Annotated[float, Field(gt=0, le=100)] = 1.0
    size: Annotated[int, Field(ge=SMALLEST_SIDE, le=LARGEST_SIDE)] | None = None
    seed: Seed | None = None


class DiagnosticSettings(Section, frozen=True):
    enabled: bool = True
    rows: Annotated[int, Field(ge=20)] | None = None
    saliency: Literal["grad-cam++", "grad-cam", "occlusion"] | None = None
    layer: str | None = None


Extra = Literal["vae", "concepts", "stand-in", "canonical", "ensemble"]


class ExtraSettings(Section, frozen=True):
    use: Annotated[tuple[Extra, ...], BeforeValidator(_listed)] = ()
    box_weight: Annotated[float, Field(ge=0)] = 2.0
    labelled: Annotated[float, Field(gt=0, le=1)] = 1.0  # of the rows that the VAE learns from
    supervised_concepts: bool = True
    concept_columns: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()  # outside the graph
    free_concepts: Annotated[int, Field(ge=1, le=100)] = 6


class Declarations(Section, frozen=True):
    """What only the organisation can state. None has a default."""

    declared_by: str = ""
    controller: str = ""
    purpose: str = ""
    lawful_basis: str = ""
    special_category_basis: str = ""
    necessity: str = ""
    oversight: str = ""
    contest: str = ""
    retention: str = ""
    risk_class: str = ""
    data_origin: str = ""
    tolerance_rationale: str = ""
    remaining_risk: str = ""


class Config(Section, frozen=True):
    data: Data = Data()
    model: Model | None = None  # fitting and generating need none
    attributes: Annotated[dict[str, Attribute], Field(min_length=1)]
    tests: tuple[Test, ...] = Field((), alias="test")
    priors: tuple[Prior, ...] = Field((), alias="prior")
    retrain: RetrainSettings = RetrainSettings()
    generator: GeneratorSettings = GeneratorSettings()
    diagnostics: DiagnosticSettings = DiagnosticSettings()
    extras: ExtraSettings = ExtraSettings()
    declarations: Declarations = Declarations()
    seed: Seed = 0
    _folder: Path = pydantic.PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        self._folder = Path(context["folder"] if context else "")  # type: ignore[misc]

    def _problems(self) -> Iterator[str]:
        label = self.data.label
        if len(self.attributes) > MOST_ATTRIBUTES:
            count = len(self.attributes)
            yield f"attributes has {count:,} entries, and the limit is {MOST_ATTRIBUTES}"
            return
        for name, attribute in self.attributes.items():
            if name != label and not attribute.kind:
                yield f"attributes.{name} needs a kind, one of {', '.join(get_args(Kind))}"
            if name == label and attribute.kind == "continuous":
                yield f"attributes.{name} is the label, so it cannot be continuous"
            for parent in attribute.parents:
                yield from self._outside_graph(parent, f"attributes.{name} has the parent")
        for name, count in Counter(test.name for test in self.tests).items():
            if count > 1:
                yield f"{count} tests are named {name!r}. Give each its own name"
        for test in self.tests:
            for name in [*test.acted_on, *(name for name in test.where if name != label)]:
                yield from self._outside_graph(name, f"the test {test.name!r} names")
        for prior in self.priors:
            yield from self._outside_graph(prior.attribute, "a prior names")
            if prior.attribute == label:
                yield f"a prior names {label!r}, which is the label. Name an attribute"
        if self.tests and all(test.accepted for test in self.tests):
            yield "every test is accepted, so none gives a verdict. Add one that does"
        if not self.attributes.keys() - {label}:
            yield "attributes holds only the label. Add an attribute to test"

    @property
    def folder(self) -> Path:
        """What the paths are relative to."""
        return self._folder

    @property
    def nodes(self) -> list[str]:
        """The nodes of the causal graph: the label, if it is held, and the attributes."""
        label = self.data.label
        held = [label] if label and self.data.hold_label else []
        return held + sorted(self.attributes.keys() - {label})

    def _outside_graph(self, name: str, context: str) -> Iterator[str]:
        if name == self.data.label and not self.data.hold_label:
            yield (
                f"{context} {name!r}, but hold_label = false keeps the label out of the graph. "
                "Remove one of the two"
            )
        elif name not in self.nodes:
            hint = suggestion(name, self.nodes)
            yield f"{context} {name!r}, which is not in [attributes]. {hint}"


def spelling(value: object) -> str:
    """One spelling for a name or level, whatever its spaces, letter case or number format."""
    text = " ".join(unicodedata.normalize("NFC", str(value)).split()).casefold()
    whole, _, fraction = text.removeprefix("+").partition(".")
    return whole if whole.removeprefix("-").isdecimal() and not fraction.strip("0") else text
