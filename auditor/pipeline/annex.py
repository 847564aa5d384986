"""Choosing the pictures for the annex, and for one person's explanation."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import torch

from auditor.classifier.decisions import Decisions
from auditor.config import Test
from auditor.counterfactual.edits import Edits
from auditor.data.encoding import Array
from auditor.diagnostics.attention import see_rows
from auditor.diagnostics.diagnose import Diagnostician
from auditor.diagnostics.individual import Explained
from auditor.diagnostics.saliency import to_peak
from auditor.report.pictures import picture_of
from auditor.results import Annex, Gallery, Picture, Strip

PAIRS, PORTRAITS = 10, 8


@dataclass(frozen=True)
class Shown:
    title: str
    rows: Array  # audited
    heats: Sequence[Array] = ()


def make_annex(
    source: Diagnostician,
    cases: Sequence[tuple[Test, Edits | None, Decisions]],
    shown: Sequence[Shown],
) -> Annex:
    galleries = [_gallery(source, test, edits, after) for test, edits, after in cases if edits]
    effects, audited, portraits = source.by_image, source.audited, {}
    for row in effects.index[:PORTRAITS] if effects is not None else ():
        place = audited.columns.index.get_loc(row)
        portraits[row] = _picture(source, audited.images[place], source.before, place)
    by_row = {} if effects is None else effects.round(4).to_dict()
    strips = tuple(_strip(source, each) for each in shown)
    return Annex(galleries=tuple(galleries), effects=by_row, portraits=portraits, strips=strips)


def pictures_of(found: Explained) -> tuple[Picture, list[Picture]]:
    """One person's image, and each edit of it."""
    told = found.explanation
    edits = zip(found.edits, told.changes, strict=True)
    return picture_of(found.image.numpy(), told.decision, told.score, heat=found.heat), [
        picture_of(edit.numpy(), change.decision, change.score, True) for edit, change in edits
    ]


def _gallery(source: Diagnostician, test: Test, edits: Edits, after: Decisions) -> Gallery:
    """Rows drawn at random, and the flips whose score moved most."""
    audited, before = source.audited, source.before
    slots = edits.eligible(test, audited)
    flips = slots[(after.positive != before.positive)[edits.rows[slots]]]
    moves = np.abs(after.score - before.score)[edits.rows[flips]]

    def pair(slot: int) -> tuple[Picture, Picture]:
        row, heat = edits.rows[slot], [None, None]
        if source.saliency:
            seen = (see_rows(source.saliency, audited, np.array([row]), x) for x in (None, edits))
            maps = torch.cat([each.maps for each in seen])
            heat = list(to_peak(maps))
        return (
            _picture(source, audited.images[row], before, row, False, heat[0]),
            _picture(source, edits.images[slot], after, row, True, heat[1]),
        )

    typical = np.random.default_rng(0).permutation(slots)[:PAIRS]
    strongest = flips[np.argsort(-moves, kind="stable")[:PAIRS]]
    return Gallery(
        test=test.name, typical=tuple(map(pair, typical)), strongest=tuple(map(pair, strongest))
    )


def _strip(source: Diagnostician, shown: Shown) -> Strip:
    pictures = (
        _picture(source, source.audited.images[int(row)], source.before, row, False, heat)
        for row, heat in zip_longest(shown.rows, shown.heats)
    )
    return Strip(title=shown.title, pictures=tuple(pictures))


def _picture(
    source: Diagnostician,
    image: torch.Tensor,
    decisions: Decisions,
    row: int,
    is_generated: bool = False,
    heat: Array | None = None,
) -> Picture:
    decision = source.classifier.classes[decisions.predicted[row]]
    return picture_of(image.numpy(), decision, decisions.score[row], is_generated, heat)
