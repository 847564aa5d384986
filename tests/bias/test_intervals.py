"""Simulated audits, without images, in which the truth and the generator's error are known."""

import numpy as np
import pandas as pd
import pytest

from auditor.bias.adjustment import Adjustment, Outcome
from auditor.bias.flips import measure_flips
from auditor.bias.generator_error import Prior, generator_error
from auditor.bias.resampling import Resampler
from auditor.classifier.decisions import Decisions

EFFECT = 0.5


def decisions(margins):
    positive = (margins > 0).astype(int)
    return Decisions(1 / (1 + np.exp(-margins)), positive, positive)


def population(rng, subjects, repeats):
    """The label causes the cue, and both move the classifier. A subject's rows are alike."""
    label = rng.random(subjects) < 0.5
    cue = rng.random(subjects) < 0.3 + 0.4 * label
    margins = 1.5 * label - 1 + EFFECT * cue + rng.normal(size=subjects)
    return [np.repeat(each, repeats) for each in (label, cue, margins, np.arange(subjects))]


def true_bias():
    _, cue, margins, _ = population(np.random.default_rng(0), 2_000_000, 1)
    return ((margins + EFFECT > 0) != (margins > 0))[~cue].mean()


def simulate(seed, delivered, repeats=1):
    """Setting the cue, with edits that deliver only a share of its effect and are trusted."""
    label, cue, margins, subjects = population(np.random.default_rng(seed), 1000, repeats)
    real = pd.DataFrame({"label": label, "cue": cue}).astype("category")
    before, after = decisions(margins), decisions(margins + delivered * EFFECT * ~cue)
    resampler = Resampler(subjects, seed)
    adjustment = Adjustment(real, resampler)
    edited = adjustment.features(real.assign(cue=real.cue.mask(~cue, True)))
    model = adjustment.decision_model(before.positive)
    chances = (model.predict_proba(each)[:, 1] for each in (adjustment.real, edited))
    witness = adjustment.witness(
        Outcome(before.positive, after.positive, *chances), edited, ~cue * 1.0
    )
    counted = measure_flips(before, after, ~cue, resampler)
    prior = Prior.of(response=counted.flip_rate.estimate, round_trip=0.2)
    return (
        counted.bias,
        witness,
        measure_flips(before, after, ~cue, resampler, generator_error(prior, witness)).bias,
    )


@pytest.mark.parametrize("repeats", [1, 4])
def test_intervals_hold_the_truth_when_subjects_repeat(repeats):
    truth, runs = true_bias(), [simulate(seed, 1, repeats) for seed in range(150)]
    assert 0.9 <= np.mean([counted.low < truth < counted.high for counted, _, _ in runs]) < 1
    assert 0.9 <= np.mean([abs(real.effect - truth) < 1.96 * real.error for _, real, _ in runs]) < 1


def test_intervals_cover_the_generators_error_and_two_witnesses_beat_either():
    rng, truth = np.random.default_rng(0), true_bias()
    shares = np.where(rng.random(200) < 0.1, 3.0, rng.normal(1, 0.08, 200))
    runs = [simulate(seed, share) for seed, share in enumerate(shares)]
    assert np.mean([counted.low < truth < counted.high for counted, _, _ in runs]) < 0.88
    assert np.mean([both.low < truth < both.high for _, _, both in runs]) >= 0.92
    estimates = np.array(
        [(counted.estimate, real.effect, both.estimate) for counted, real, both in runs]
    )
    generator, real_images, combined = np.abs(estimates - truth).mean(0)
    assert combined < 0.85 * min(generator, real_images)


def test_no_flips_in_a_small_sample_is_not_certainty():
    same = decisions(np.ones(30))
    flips = measure_flips(same, same, np.ones(30, bool), Resampler(np.arange(30)))
    assert flips.bias.low < -0.04 < 0.04 < flips.bias.high
    assert (flips.up_share.estimate, flips.up_share.reason) == (None, "no decision flipped")
