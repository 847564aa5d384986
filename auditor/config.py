"""audit.toml, as one frozen and validated Config."""

import tomllib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from auditor.errors import InputError, suggestion


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context["folder"] if info.context else "") / path.expanduser()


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


class _Section(pydantic.BaseModel, frozen=True, allow_inf_nan=False, str_strip_whitespace=True):
    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, entries: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        known = [name for name in known if name != "folder"]
        for key in entries if isinstance(entries, Mapping) else ():
            if key not in known:
                raise ValueError(f"unknown key {key!r}. {suggestion(key, known)}")
        return entries


class Data(_Section, frozen=True):
    images: Location | None = None  # may be left out when the images are passed in memory
    table: Location | None = None
    image: str | None = None
    label: str | None = None
    subject: str | None = None
    split: str | None = None
    hold_label: bool = True


class Model(_Section, frozen=True):
    factory: str | None = None
    weights: Location | None = None
    classes: Values
    positive: Values
    output: Literal["logits", "probabilities"] = "logits"
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    size: tuple[pydantic.PositiveInt, pydantic.PositiveInt] | None = None
    mean: Numbers = (0.0,)
    std: Numbers = (1.0,)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        classes = [spelling(name) for name in self.classes]
        if len(classes) < 2 or len(set(classes)) < len(classes):
            raise ValueError(f"classes is {list(self.classes)}. List two or more, each once")
        for name in self.positive:
            if spelling(name) not in classes:
                hint = suggestion(name, self.classes)
                raise ValueError(f"positive names {name!r}, which is not in classes. {hint}")
        if all(self.is_positive):
            raise ValueError("positive lists every class, so nothing can flip. Leave one out")
        if min(self.std) <= 0 or {len(self.mean), len(self.std)} - {1, 3}:
            raise ValueError("mean and std take one number or three, and std must be above 0")
        return self

    @property
    def is_positive(self) -> list[bool]:
        return [spelling(name) in map(spelling, self.positive) for name in self.classes]


Kind = Literal["binary", "categorical", "ordinal", "continuous"]


class Attribute(_Section, frozen=True):
    kind: Kind | None = None  # only the label may leave it out
    parents: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    levels: Values | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.kind == "ordinal" and not self.levels:
            raise ValueError("an ordinal attribute needs its order. Add levels = [...]")
        if self.kind == "continuous" and self.levels:
            raise ValueError("a continuous attribute has no levels. Remove them, or use ordinal")
        if self.levels and len({*map(spelling, self.levels)}) < len(self.levels):
            raise ValueError(f"levels is {list(self.levels)}. List each level once")
        return self


class Range(_Section, frozen=True):
    min: Value | None = None
    max: Value | None = None


def _condition(value: Any) -> Any:
    return value if isinstance(value, Mapping | Range) else tuple(map(_single, _listed(value)))


class Test(_Section, frozen=True):
    name: Annotated[str, Field(min_length=1)]
    set: dict[str, Value] = {}
    shift: dict[str, float] = {}
    where: dict[str, Annotated[Range | tuple[Value, ...], BeforeValidator(_condition)]] = {}
    tolerance: Annotated[float, Field(gt=0, lt=1)] = 0.05
    accepted: Annotated[str, Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _acts(self) -> Self:
        if not self.set and not self.shift:
            raise ValueError(f"{self.name!r} changes nothing. Give it a set or a shift")
        for name in self.set.keys() & self.shift.keys():
            raise ValueError(f"{self.name!r} both sets and shifts {name!r}. Keep one")
        return self

    @property
    def acted_on(self) -> list[str]:
        return [*self.set, *self.shift]


class GeneratorSettings(_Section, frozen=True):
    effort: Annotated[float, Field(gt=0, le=100)] = 1.0


class Config(_Section, frozen=True):
    data: Data = Data()
    model: Model | None = None  # fitting and generating need none
    attributes: Annotated[dict[str, Attribute], Field(min_length=1)]
    tests: tuple[Test, ...] = Field((), alias="test")
    generator: GeneratorSettings = GeneratorSettings()
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    folder: Location = Field(Path(), validate_default=True, exclude=True)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        label = self.data.label
        for name, attribute in self.attributes.items():
            if name != label and not attribute.kind:
                kinds = ", ".join(get_args(Kind))
                raise ValueError(f"attributes.{name} needs a kind, one of {kinds}")
            if name == label and attribute.kind == "continuous":
                raise ValueError(f"attributes.{name} is the label, so it cannot be continuous")
            for parent in attribute.parents:
                self._in_graph(parent, f"attributes.{name} has the parent")
        for name, count in Counter(test.name for test in self.tests).items():
            if count > 1:
                raise ValueError(f"{count} tests are named {name!r}. Give each its own name")
        for test in self.tests:
            for name in [*test.acted_on, *(name for name in test.where if name != label)]:
                self._in_graph(name, f"the test {test.name!r} names")
        if self.tests and all(test.accepted for test in self.tests):
            raise ValueError("every test is accepted, so none gives a verdict. Add one that does")
        if not self.attributes.keys() - {label}:
            raise ValueError("attributes holds only the label. Add an attribute to test")
        return self

    @property
    def nodes(self) -> list[str]:
        """The nodes of the causal graph: the label, if it is held, and the attributes."""
        label = self.data.label
        held = [label] if label and self.data.hold_label else []
        return held + sorted(self.attributes.keys() - {label})

    def _in_graph(self, name: str, context: str) -> None:
        if name == self.data.label and not self.data.hold_label:
            raise ValueError(
                f"{context} {name!r}, but hold_label = false keeps the label out of the graph. "
                "Remove one of the two"
            )
        if name not in self.nodes:
            hint = suggestion(name, self.nodes)
            raise ValueError(f"{context} {name!r}, which is not in [attributes]. {hint}")


ConfigSource = Config | Mapping[str, Any] | Path | str


def load_config(source: ConfigSource) -> Config:
    """From a TOML file, whose paths are relative to it, or from the same entries as a dict."""
    if isinstance(source, Config):
        return source
    if isinstance(source, Mapping):
        return _validated(source, "The configuration", Path())
    try:
        entries = tomllib.loads(Path(source).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{source} cannot be read: {error.strerror}. Check the path.") from error
    except ValueError as error:
        raise InputError(f"{source} is not TOML in UTF-8: {error}. Correct it there.") from error
    return _validated(entries, str(source), Path(source).parent)


def _validated(entries: Mapping[str, Any], title: str, folder: Path) -> Config:
    try:
        return Config.model_validate(entries, context={"folder": folder})
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        keys = [f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in first["loc"]]
        place = "".join(keys).lstrip(".")
        if first["type"] == "missing":
            problem = f"{place} is missing. Add it"
        elif first["type"] == "value_error":
            problem = f"{place}: {first['ctx']['error']}".removeprefix(": ")
        else:
            problem = f"{place} is {first['input']!r}. {first['msg']}"
        ending = "" if problem.endswith((".", "?")) else "."
        raise InputError(f"{title}: {problem}{ending}") from error


def spelling(value: object) -> str:
    """One spelling for a name or level, whatever its spaces, letter case or number format."""
    text = " ".join(str(value).split()).casefold()
    whole, _, fraction = text.removeprefix("+").partition(".")
    return whole if whole.removeprefix("-").isdecimal() and not fraction.strip("0") else text
