"""Choosing λ on the validation rows, under a budget for accuracy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from auditor.bias.scoring import decide_edits, decide_real
from auditor.checkpoints import Checkpoint
from auditor.classifier.classifier import Classifier
from auditor.classifier.decisions import Decisions
from auditor.config.sections import RetrainSettings
from auditor.data.encoding import Array
from auditor.diagnostics.priors import log_odds
from auditor.mitigation.lessons import Lessons
from auditor.mitigation.student import State, Student
from auditor.results import Trial

FIRST_PENALTY, FACTOR, MOST_TRIALS = 0.5, 4.0, 4
ENOUGH = {"bias": 0.015, "flip_rate": 0.1, "distance": 0.05}
CLEARLY = 0.02  # by this much, reweighting alone has to be better to be kept instead


@dataclass(frozen=True)
class Found:
    trials: tuple[Trial, ...]  # the original, reweighting, and each λ
    steps: int  # of each
    baseline: State
    chosen: Trial | None  # None if no trial keeps to the budget
    state: State | None


def search(
    student: Student, lessons: Lessons, settings: RetrainSettings, seed: int, work: Checkpoint
) -> Found:
    steps, states = student.steps(settings.effort), {}
    student.take(student.original)
    original = validate(student.classifier, lessons, None, 0)

    def attempt(penalty: float) -> Trial:
        def run() -> State:
            checkpoint = work / f"training-{penalty:g}"
            return student.fine_tune(
                lessons, penalty, steps=steps, seed=seed, checkpoint=checkpoint
            )

        states[penalty] = (work / f"weights-{penalty:g}").once(run)
        student.take(states[penalty])
        return validate(student.classifier, lessons, penalty, original.accuracy - settings.budget)

    baseline = attempt(0)
    if settings.method == "reweighting" or not lessons.pairs:
        trials = []
    elif settings.penalty:
        trials = [attempt(settings.penalty)]
    else:
        trials = _climb(attempt)
    allowed = [each for each in trials or [baseline] if each.is_within_budget]
    chosen = min(allowed, key=fault, default=None)
    if chosen and baseline.is_within_budget and fault(baseline) < fault(chosen) - CLEARLY:
        chosen = baseline
    state = states[chosen.penalty or 0] if chosen else None
    return Found((original, baseline, *trials), steps, states[0], chosen, state)


def _climb(attempt: Callable[[float], Trial]) -> list[Trial]:
    """Up while that helps and the budget holds, down while it does not, then between the two."""
    trials, penalty = [], FIRST_PENALTY
    for _ in range(MOST_TRIALS):
        trials.append(attempt(penalty))
        held = [each for each in trials if each.is_within_budget]
        broken = [each.penalty or 0 for each in trials if not each.is_within_budget]
        highest = max((each.penalty or 0 for each in held), default=0)
        if any(map(_is_enough, held)) or (held and min(held, key=fault).penalty != highest):
            break
        if held and broken:
            penalty = float(f"{(highest * min(broken)) ** 0.5:.2g}")
        else:
            penalty = highest * FACTOR if held else min(broken) / FACTOR
    return sorted(trials, key=lambda each: each.penalty or 0)


def _is_enough(trial: Trial) -> bool:
    """A stronger penalty would cost accuracy, for a gain too small for these rows to show."""
    return all((getattr(trial, figure) or 0) <= most for figure, most in ENOUGH.items())


def fault(trial: Trial) -> float:
    """Mostly the bias, of which a few hundred rows say too little to decide alone."""
    others = (trial.flip_rate or 0) + (trial.distance or 0) + 1 - trial.accuracy
    return (trial.bias or 0) + others / 4


def validate(
    classifier: Classifier, lessons: Lessons, penalty: float | None, least: float
) -> Trial:
    rows = np.flatnonzero(lessons.is_validation)
    real = decide_real(classifier, lessons.rows, rows)
    right = real.predicted == lessons.truth[rows]
    accuracy = np.average(right, weights=lessons.weights[rows])

    references = (
        Decisions.of(lessons.original[rows], classifier.settings).positive,
        np.array(classifier.settings.is_positive, int)[lessons.truth[rows]],
    )

    paired = rows[rows < len(lessons.paired)]
    sides = [side for pairs in lessons.pairs for side in (pairs.first, pairs.second)]
    decided = decide_edits(classifier, lessons.paired, real[: len(paired)], sides, paired)
    moves, distances = [], []
    for pairs, first, second in zip(lessons.pairs, decided[::2], decided[1::2], strict=True):
        if pairs.shaped:
            rises = torch.tensor(log_odds(second.score) - log_odds(first.score))
            distances.append(float(pairs.departures(rises, paired).mean()))
        elif pairs.is_test and (eligible := np.isin(paired, pairs.rows)).any():
            moves.append((second.positive - first.positive)[eligible])
    return Trial(
        penalty=penalty,
        accuracy=accuracy,
        plain_accuracy=right.mean(),
        bias=np.mean([abs(each.mean()) for each in moves]) if moves else None,
        flip_rate=np.mean([np.abs(each).mean() for each in moves]) if moves else None,
        distance=sum(distances) / len(distances) if distances else None,
        is_within_budget=accuracy >= least and not is_one_sided(real.positive, *references),
    )


def is_one_sided(decisions: Array, *references: Array) -> bool:
    """A model that nearly always says the same has no bias, and may even be accurate. This one
    takes a side less than half as often as every reference does."""
    shares = [np.bincount(each, minlength=2) / len(each) for each in (decisions, *references)]
    return bool((shares[0] <= np.min(shares[1:], 0) / 2).any())
