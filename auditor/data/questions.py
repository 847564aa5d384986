"""The config's tests, put in the table's own terms."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from auditor.config import Prior, Range, Test, Value
from auditor.data.encoding import Array, is_discrete, is_ordered, positions
from auditor.data.levels import level_named
from auditor.errors import InputError, suggestion


def matches(test: Test, rows: pd.DataFrame) -> Array:
    """Which rows meet a resolved test's `where`."""
    kept = np.ones(len(rows), bool)
    for name, condition in test.where.items():
        if not isinstance(condition, Range):
            kept &= rows[name].isin(condition).to_numpy()
            continue
        if condition.min is not None:
            kept &= (rows[name] >= condition.min).to_numpy()
        if condition.max is not None:
            kept &= (rows[name] <= condition.max).to_numpy()
    return kept


def describe_change(test: Test) -> str:
    sets = [f"set {name} to {shown(value)}" for name, value in test.set.items()]
    return ", ".join(sets + [f"shift {name} by {by:+g}" for name, by in test.shift.items()])


def describe_where(test: Test) -> str | None:
    parts = []
    for name, condition in test.where.items():
        if isinstance(condition, Range):
            bounds = {"at least": condition.min, "at most": condition.max}
            parts += [f"{name} is {k} {shown(v)}" for k, v in bounds.items() if v is not None]
        else:
            parts.append(f"{name} is {' or '.join(map(shown, condition))}")
    return " and ".join(parts) or None


def shown(value: Value) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def default_tests(attributes: pd.DataFrame, label: str | None) -> Iterator[Test]:
    """A set that covers every attribute."""
    for name, column in attributes.items():
        if name == label:
            continue
        if is_ordered(column):
            step = 1 if is_discrete(column) else float(f"{column.std():.2g}")
            for by in (step, -step):
                yield Test(name=f"{name} {by:+g}", shift={name: by})
        else:
            for level in column.cat.remove_unused_categories().cat.categories:
                yield Test(name=f"{name} = {level}", set={name: level})


def resolve_prior(prior: Prior, columns: pd.DataFrame) -> Prior:
    """The prior with each level spelled as in the table."""
    name, column = prior.attribute, columns[prior.attribute]
    if prior.shape in ("increasing", "decreasing") and not is_ordered(column):
        raise InputError(
            f'{name} has no order, so its prior cannot be {prior.shape}. Use kind = "ordinal".'
        )

    def value_of(value: Value) -> Value:
        return resolve_value(column, value, f"In the prior for {name}, ")

    curve = tuple((value_of(value), height) for value, height in prior.curve)
    reference = None if prior.reference is None else value_of(prior.reference)
    return prior.model_copy(update={"curve": curve, "reference": reference})


def resolve_value(column: pd.Series, value: Value, context: str = "") -> Value:
    if is_discrete(column):
        levels = column.cat.categories
        if (index := level_named(value, levels)) is None:
            hint = suggestion(value, levels)
            raise InputError(f"{context}{column.name} has no level {value!r}. {hint}")
        return str(levels[index])
    if isinstance(value, bool | str):
        raise InputError(
            f"{context}{column.name} is continuous, but is given {value!r}. "
            "Give a number, unquoted."
        )
    return float(value)


def resolve_test(test: Test, columns: pd.DataFrame) -> Test:
    """The test with each level spelled as in the table."""

    def refuse(problem: str) -> InputError:
        return InputError(f"In the test {test.name!r}, {problem}")

    def value_of(name: str, value: Value) -> Value:
        return resolve_value(columns[name], value, f"In the test {test.name!r}, ")

    def condition_of(name: str, given: Range | tuple[Value, ...]) -> Range | tuple[Value, ...]:
        if not isinstance(given, Range):
            return tuple(value_of(name, value) for value in given)
        if not is_ordered(columns[name]):
            raise refuse(f"{name} has no order, so it has no min or max. List its levels instead.")
        bounds = given.model_dump(exclude_none=True)
        return Range(**{key: value_of(name, value) for key, value in bounds.items()})

    targets = {name: value_of(name, value) for name, value in test.set.items()}
    for name in test.acted_on:
        column, by = columns[name], test.shift.get(name, 0.0)
        if (
            name in test.shift
            and is_discrete(column)
            and not (is_ordered(column) and by.is_integer())
        ):
            raise refuse(
                f"{name} cannot shift by {by:g}: only a continuous attribute shifts, or an "
                "ordinal one by whole levels. Use set instead."
            )
        if not is_discrete(column):
            low, high = positions(column).min(), positions(column).max()
            if abs(float(targets.get(name, (low + high) / 2)) + by - (low + high) / 2) > 2 * (
                high - low
            ):
                raise refuse(
                    f"'{describe_change(test)}' is far outside the data, where {name} runs from "
                    f"{low:g} to {high:g}. Check the value and its unit."
                )
    where = {name: condition_of(name, condition) for name, condition in test.where.items()}
    return test.model_copy(update={"set": targets, "where": where})
