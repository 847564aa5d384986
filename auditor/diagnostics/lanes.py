"""Whether the generator's edits stay in their lanes. Its attributes serve as the latents."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from auditor.data.encoding import Array, is_discrete, positions
from auditor.diagnostics.dials import Dial
from auditor.diagnostics.disentanglement import generativeness_of
from auditor.diagnostics.study import Study
from auditor.probes.probe import Readings
from auditor.results import Baselined, Lane, Lanes


def lanes(study: Study) -> Lanes:
    visible = [dial for dial in study.dials if study.trust(dial.name).is_visible]
    if not visible:
        return Lanes(reason="the judge can read no attribute off the images")
    return Lanes(
        scores=tuple(_generativeness(study, visible)) if len(visible) > 1 else (),
        matrix=tuple(_lane(study, dial.name) for dial in visible),
    )


def _lane(study: Study, name: str) -> Lane:
    """The checks of reach and leakage, averaged over the attribute's settings."""
    found = defaultdict(list)
    for count, inspection in study.inspections[name].values():
        for check in inspection.checks:
            if check.name in ("reach", "leakage"):
                found[str(check.attribute)].append((check.value, count))
    moved = {
        other: np.average(np.array(x)[:, 0], weights=np.array(x)[:, 1])
        for other, x in found.items()
    }
    return Lane(edited=name, moved=moved)


def _generativeness(study: Study, dials: list[Dial]) -> Iterator[Baselined]:
    real, swept = study.rows.attributes, study.design.swept

    def chance(dial: Dial, readings: Readings) -> Array:
        return chance_of_truth(real[dial.name], readings.values[dial.name])[swept]

    def alone(read: Dial, moved: Dial) -> Array:
        farthest = study.design.farthest(moved)[swept]
        options = [chance(read, study.readings("alone", moved.name, x)) for x in moved.settings]
        return np.select([(farthest == each).to_numpy() for each in moved.settings], options)

    def score(latents: list[Dial]) -> dict[str, float]:
        terms = [
            (
                chance(dial, study.inspector.readings[study.sample]),
                alone(dial, latent),
                chance(dial, study.readings("others", latent.name)),
            )
            for dial, latent in zip(dials, latents, strict=True)
        ]
        return vars(generativeness_of(*np.swapaxes(terms, 0, 1)))

    true, shuffled = score(dials), score([*dials[1:], dials[0]])
    for key, name in {"score": "cg", "own": "cg_own", "others": "cg_others"}.items():
        yield Baselined(name=name, value=true[key], shuffled=shuffled[key])


def chance_of_truth(truth: pd.Series, readings: Array) -> Array:
    """The judge's probability of the true level; for a number, its nearness to the true value."""
    if is_discrete(truth):
        return np.asarray(readings[np.arange(len(truth)), positions(truth)])
    low, high = truth.quantile([0.02, 0.98])
    distance = np.abs(readings[:, 0] - positions(truth)) / max(high - low, 1e-12)
    return np.asarray(1 - distance.clip(max=1))
