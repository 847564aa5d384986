"""A first audit.toml, from a model, its images and their table."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomlkit

from auditor.classifier.loading import open_network
from auditor.config import Source, Test, load_config, spelling
from auditor.config.sections import Declarations
from auditor.data.archive import Archive
from auditor.data.encoding import Array, is_discrete, positions
from auditor.data.images import ImageFiles, Pictures
from auditor.data.levels import level_named
from auditor.data.questions import default_tests
from auditor.data.sheets import read_table
from auditor.data.table import Table
from auditor.device import choose_device
from auditor.errors import InputError, listing
from auditor.files import write_whole, writing_to
from auditor.preflight import column_guesses as columns
from auditor.preflight import model_guesses as models
from auditor.preflight.column_guesses import Guess
from auditor.preflight.draft import Draft
from auditor.preflight.trials import NORMALISATIONS, TRIED_ROWS

MOST_ATTRIBUTES, MOST_TESTED_LEVELS = 12, 8
MOST_EMPTY, RAREST_TESTED = 0.2, 0.02  # shares of the rows
NEW_ROWS = "The audited rows must be new to the classifier. This tool cannot check that."


@dataclass(frozen=True)
class Started:
    path: Path
    guesses: tuple[str, ...]


def init(
    images: Path | str,
    table: Path | str,
    model: Path | str,
    *,
    weights: Path | str | None = None,
    label: str | None = None,
    image_column: str | None = None,
    head: int | str | None = None,
    out: Path | str = "audit.toml",
    overwrite: bool = False,
) -> Started:
    """Write a commented config. Each guess is marked in it, and returned."""
    out, draft = Path(out), Draft()
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another --out, or add --overwrite.")
    archive, cells = Archive(Path(images)), read_table(Path(table))
    source = models.guess_source(str(model), Path(weights) if weights else None)
    source |= {} if head is None else {"head": head}

    draft.note("Paths are relative to this file. Read each guess, then run: auditor check")
    draft.note(NEW_ROWS)
    draft.section("[data]")
    draft.entries(models.relative_to(out.parent, {"images": Path(images), "table": Path(table)}))
    if cells.sheet:
        draft.guess("sheet", cells.sheet, "the workbook has several, and only this one is read")
    image = cells.heading(image_column) if image_column else columns.image_column(cells, archive)
    keys = _key_columns(draft, cells, image)
    names = [name for name in _headings(cells) if name not in keys]
    guesses = {name: guess for name in names if (guess := columns.guess_kind(cells, name))}
    if label and (label := cells.heading(label)) not in guesses:
        raise InputError(f"--label {label!r} is no column of classes in {table}.")

    model_draft = Draft()
    model_draft.section("[model]")
    model_draft.entries(models.relative_to(out.parent, source))
    if "architecture" in source and not weights:
        model_draft.guess(
            "architecture", source["architecture"], "the weights have its layers", False
        )
    rows, sample = _sample(cells, archive, image)
    match = _model(model_draft, Source(**source), sample, rows, guesses, label)
    if match and label:
        draft.entries({"label": label})
    elif match:
        draft.guess("label", match.column, f"the model predicts it, with an AUC of {match.auc:.2f}")
    else:
        draft.guess(
            "label",
            None,
            "the model predicts no column; name one as --label, and for a multi-label model an "
            "output as --head",
        )
    if match:
        draft.note('hold_label = false  # if the label is a judgement, such as "attractive"')
    draft.extend(model_draft)
    _tests(draft, _attributes(draft, guesses, match.column if match else None, cells))
    draft.section("[declarations]")
    draft.note("What only your organisation can state. The report marks the rest as not provided.")
    for key in Declarations.model_fields:
        draft.note(f'{key} = ""')
    for name in (name for name in names if name not in guesses):
        draft.guesses.append(f"{name} is left out: {columns.why_unusable(cells, name)}.")

    load_config(tomlkit.loads(draft.text).unwrap())
    with writing_to(out.parent):
        out.parent.mkdir(parents=True, exist_ok=True)
        write_whole(out, draft.text.encode())
    return Started(out, tuple(draft.guesses))


def _headings(cells: Table) -> list[str]:
    return [name for name in cells.cells.columns.drop_duplicates(keep=False) if name]


def _key_columns(draft: Draft, cells: Table, image: str) -> list[str | None]:
    others = [name for name in _headings(cells) if name != image]
    subject, split = columns.subject_column(cells, others), columns.split_column(cells, others)
    draft.guess("image", image, "its cells name the files")
    reason = "each row counts as a subject of its own; name a column if images share a person"
    draft.guess("subject", subject, "rows that share it stay together" if subject else reason)
    reason = "a random 35% of the rows is audited; mark those new to the model as 'test' instead"
    if split and "test" not in map(spelling, cells.text(split)):
        draft.guess("split", None, f"{split} has no 'test' rows, so {reason}")
    else:
        draft.guess("split", split, "its 'test' rows are audited" if split else reason)
    return [image, subject, split]


def _sample(cells: Table, archive: Archive, image: str) -> tuple[pd.Index, Pictures]:
    """Readable images at random. `check` reports the others."""
    rows, images = [], []
    names = cells.text(image).dropna().sample(frac=1, random_state=0).head(TRIED_ROWS)
    for row in names.index:
        try:
            images += ImageFiles(archive, cells, names[[row]]).originals((0,))
            rows.append(row)
        except InputError:
            continue
    if len(rows) < 2:
        raise InputError(f"The images that {cells.title} names in {archive.path} cannot be read.")
    channels = max(map(len, images))
    return pd.Index(rows), [each.expand(channels, -1, -1) for each in images]


def _model(
    draft: Draft,
    source: Source,
    sample: Pictures,
    rows: pd.Index,
    guesses: dict[str, Guess],
    label: str | None,
) -> models.Match | None:
    network = open_network(source, Path(), choose_device().name)
    shape, tried = models.try_inputs(network, source, sample)
    own = () if source.head else network.labels
    candidates = [guesses[label]] if label else list(guesses.values())

    def matched(outputs: Array) -> models.Match | None:
        found = (models.match_column(outputs, each, rows, own) for each in candidates)
        return next(found) if label else models.best_match([each for each in found if each])

    matches = {name: matched(outputs) for name, outputs in tried.items()}
    losses = {
        name: _loss(tried[name], match, guesses[match.column].values[rows])
        for name, match in matches.items()
        if match
    }
    # The plainest of those that fit about equally well.
    chosen = next(
        (x for x in losses if losses[x] <= 1.02 * min(losses.values())), next(iter(tried))
    )
    outputs, match = tried[chosen], matches[chosen]
    count = max(outputs.shape[1], 2)
    if label and not match:
        raise InputError(
            f"{network.name} has {outputs.shape[1]} outputs, and {label} has the levels "
            f"{listing(guesses[label].levels)}. For a multi-label model, pick one output as --head."
        )
    classes = (
        match.classes if match else list(own if len({*own}) == count else map(str, range(count)))
    )
    draft.guess("classes", classes, "they must be in the order of the model's outputs")
    positive = _positive(classes, guesses[match.column].values if match else None)
    draft.guess("positive", positive, "the decision whose gain or loss is measured; may be a list")
    reason = "they all lie from 0 to 1" if _are_chances(outputs) else "they are no probabilities"
    draft.guess("output", "probabilities" if _are_chances(outputs) else "logits", reason)
    for key, value in shape.items():
        draft.guess(key, value, "the model runs with it; use what it was trained with")
    if chosen in NORMALISATIONS:
        reason = f"{chosen} fits the labels best of {len(tried)} usual normalisations"
        reason = reason if match else "pixels from 0 to 1; use what the model was trained with"
        draft.guess("mean", NORMALISATIONS[chosen]["mean"], reason)
        draft.guess("std", NORMALISATIONS[chosen]["std"], "it goes with mean")
    draft.note("threshold = 0.5  # by default the likeliest class wins")
    return match


def _are_chances(outputs: Array) -> bool:
    return bool(outputs.min() >= 0 and outputs.max() <= 1)


def _loss(outputs: Array, match: models.Match, truth: pd.Series) -> float:
    """Cross-entropy, which also shows a model that ranks well but is thrown off its scale."""
    if outputs.shape[1] == 1:
        outputs = np.hstack([1 - outputs if _are_chances(outputs) else 0 * outputs, outputs])
    chances = outputs if _are_chances(outputs) else np.exp(outputs - outputs.max(1, keepdims=True))
    codes = positions(truth.cat.reorder_categories(match.classes))
    own = chances[np.arange(len(codes)), codes] / chances.sum(1).clip(1e-12)
    return float(-np.log(own[codes >= 0].clip(1e-3)).mean())


def _positive(classes: list[str], truth: pd.Series | None) -> str | list[str]:
    """Yes, the second of two, or else all but the commonest, which is usually the normal case."""
    if len(classes) == 2:
        return classes[yes if (yes := level_named("yes", classes)) is not None else 1]
    return classes[-1] if truth is None else [x for x in classes if x != truth.mode().iloc[0]]


def _attributes(
    draft: Draft, guesses: dict[str, Guess], label: str | None, cells: Table
) -> dict[str, pd.Series]:
    draft.section("[attributes]")
    draft.note("The causal graph. An edit changes an attribute and its descendants, and no other.")
    draft.note("Keep each attribute that shows in the images, and add the parents that you know.")
    truth = guesses[label].values if label else None
    links = {
        name: 0 if truth is None else _explained(truth, guess.values)
        for name, guess in guesses.items()
        if name != label
    }
    kept: dict[str, pd.Series] = {}
    for name in sorted(links, key=lambda x: (not _is_sensitive(x), -links[x])):
        values = guesses[name].values
        entries = guesses[name].attribute.model_dump(exclude_defaults=True)
        entries |= {"parents": [label]} if links[name] > 0.01 else {}
        if links[name] > 0.95:
            draft.left_out(name, entries, f"it settles {label}, so it cannot change without it")
        elif values.isna().mean() > MOST_EMPTY:
            draft.left_out(name, entries, f"it is empty in {values.isna().mean():.0%} of the rows")
        elif len(kept) == MOST_ATTRIBUTES:
            draft.left_out(name, entries, f"only {MOST_ATTRIBUTES} are taken", False)
        else:
            draft.entries({name: entries})
            kept[name] = values
    if not kept:
        raise InputError(f"{cells.title} has no column to test. Add one, such as sex or clinic.")
    kinds = listing((f"{name} ({guesses[name].attribute.kind})" for name in kept), MOST_ATTRIBUTES)
    more = f" {len(links) - len(kept)} more are commented out." if len(links) > len(kept) else ""
    draft.guesses.append(f"attributes: {kinds}; none causes another.{more}")
    return kept


def _is_sensitive(name: str) -> bool:
    return columns.is_named_like(name, columns.SENSITIVE_WORDS)


def _explained(truth: pd.Series, values: pd.Series) -> float:
    """The share of the label's variance that an attribute accounts for, less what chance would."""
    groups = values if is_discrete(values) else pd.qcut(values, 20, duplicates="drop")
    known = truth.notna() & groups.notna()
    flags = pd.get_dummies(truth[known], dtype=float)
    means = flags.groupby(groups[known], observed=True).transform("mean")
    return float(means.var().sum() / max(flags.var().sum(), 1e-12) - groups.nunique() / len(truth))


def _tests(draft: Draft, attributes: dict[str, pd.Series]) -> None:
    def is_worthwhile(test: Test) -> bool:
        column = attributes[test.acted_on[0]]
        return all(
            column.nunique() <= MOST_TESTED_LEVELS and (column == level).mean() >= RAREST_TESTED
            for level in test.set.values()
        )

    tests = list(default_tests(pd.DataFrame(attributes), None))
    tests = [test for test in tests if is_worthwhile(test)] or tests
    for test in tests:
        draft.section("[[test]]")
        entries: dict[str, Any] = test.model_dump(exclude_defaults=True)
        draft.entries(entries)
    tested = listing(dict.fromkeys(test.acted_on[0] for test in tests), MOST_ATTRIBUTES)
    draft.guesses.append(
        f"{len(tests)} tests, of {tested}. Each costs time, so keep those you need."
    )
