"""What each attribute does to the score: in all, along its range, and through its descendants."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from auditor.bias.generator_error import widening_for
from auditor.data.encoding import Array
from auditor.data.questions import shown
from auditor.diagnostics.ace import mean_over_range
from auditor.diagnostics.dials import Dial, Setting
from auditor.diagnostics.study import Study
from auditor.results import DosePoint, DoseResponse, Effect, Mediation

Scores = dict[tuple[Any, ...], Array]
NOTABLE = 0.05  # a cause moves the mean score by surely more than this
SUPPORTED = 0.5  # of the sample


def attribute_effects(study: Study, scores: Scores) -> tuple[list[Effect], pd.DataFrame]:
    """Largest first; and each image's own, by its row in the table."""
    effects, by_image = [], {}
    for dial in study.dials:
        source, target = _extremes(dial, scores)
        changes = scores["total", dial.name, target] - scores["total", dial.name, source]
        trust = study.trust_with(dial.mediators, dial.name, source, target)
        # The widest of several gaps is partly chance.
        mean = study.mean(changes, trust, widening_for(math.comb(len(dial.checked), 2)))
        size = study.mean(np.abs(changes), trust)
        # Changes that go both ways cancel in the mean.
        is_large = max(mean.low or 0, -(mean.high or 0), (size.low or 0) / 3) > NOTABLE
        by_image[dial.name] = changes
        effects.append(
            Effect(
                attribute=dial.name,
                source=shown(source),
                target=shown(target),
                mean=mean,
                size=size,
                is_cause=is_large and not trust.doubts,
                doubts=trust.doubts,
            )
        )
    effects.sort(key=lambda effect: -abs(effect.mean.estimate or 0))
    table = pd.DataFrame(by_image, study.rows.columns.index)
    return effects, table[[effect.attribute for effect in effects]]


def dose_responses(study: Study, scores: Scores) -> Iterator[DoseResponse]:
    """ACE by Monte Carlo: one attribute is set, and all others stay as they are."""
    for dial in study.dials:
        column, trust = study.rows.attributes[dial.name], study.trust(dial.name)
        heights = np.array([scores["alone", dial.name, each] for each in dial.settings])
        places = [
            column.cat.categories.get_loc(x) if isinstance(x, str) else x for x in dial.settings
        ]
        if dial.is_ordered:
            baselines = mean_over_range(np.array(places), heights)
        else:
            baselines = heights[0] if len(heights) == 2 else heights.mean(0)
        points = [
            DosePoint(
                value=shown(setting),
                place=place,
                ace=study.mean(height - baselines, trust),
                is_supported=study.supported(dial, setting) >= SUPPORTED,
            )
            for setting, place, height in zip(dial.settings, places, heights, strict=True)
        ]
        yield DoseResponse(
            attribute=dial.name,
            is_ordered=dial.is_ordered,
            baseline=baselines.mean(),
            points=tuple(points),
            doubts=trust.doubts,
        )


def mediations(study: Study, scores: Scores) -> Iterator[Mediation]:
    """Natural direct and indirect effects (Pearl, 2001). The remainder is their interaction."""
    for dial in study.dials:
        for source, target in dial.contrasts if dial.mediators else ():
            name, trust = dial.name, study.trust(dial.name, source, target)
            start = scores["total", name, source]
            total, direct, indirect = (
                scores[kind, name, target] - start for kind in ("total", "direct", "indirect")
            )
            trusts = {x: study.trust(x) for x in dial.mediators if x in study.inspections}
            loosest = study.trust_with(dial.mediators, name, source, target)
            yield Mediation(
                attribute=name,
                source=shown(source),
                target=shown(target),
                total=study.mean(total, loosest),
                direct=study.mean(direct, trust),
                indirect=study.mean(indirect, loosest),
                remainder=study.mean(total - direct - indirect, loosest),
                through={
                    x: study.mean(scores["through", name, target, x] - start, trusts.get(x, trust))
                    for x in dial.mediators
                },
                doubts=loosest.doubts,
            )


def _extremes(dial: Dial, scores: Scores) -> tuple[Setting, Setting]:
    """From low to high, or from the level with the lowest score to that with the highest."""
    if len(dial.checked) == 2:
        return dial.checked[0], dial.checked[1]
    ranked = sorted(dial.checked, key=lambda level: scores["total", dial.name, level].mean())
    return ranked[0], ranked[-1]
