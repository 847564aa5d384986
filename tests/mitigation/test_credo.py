import math

import pytest
import torch
from torch import nn

from auditor.device import repeatable
from auditor.mitigation.credo import EffectPrior, credo_penalty

ROW, DOUBLES = torch.tensor([[1.0, 2.0]]), {1: lambda rows: 2 * rows[:, 0]}


def product(rows):
    return rows[:, 0] * rows[:, 1]


@pytest.mark.parametrize(
    ("effect", "expected"), [("controlled direct", 1.75), ("natural direct", 0.25), ("total", 3.75)]
)
def test_the_worked_example(effect, expected):
    prior = EffectPrior(0, effect=effect, reference=0.25)
    assert credo_penalty(product, ROW, [prior], equations=DOUBLES, tolerance=0.25) == expected


def test_a_curve_is_differentiated_and_a_slope_is_not():
    rows = torch.tensor([[0.5], [2.0]])
    priors = EffectPrior(0, curve=lambda x: x**3), EffectPrior(0, slope=lambda x: 3 * x**2)
    assert [credo_penalty(lambda x: x**3, rows, [each]) for each in priors] == [0, 0]


def test_the_hinge_wraps_the_whole_norm():
    priors = [EffectPrior(0), EffectPrior(1)]
    assert credo_penalty(product, ROW, priors, tolerance=2.5) == 0.5


def test_a_binary_input_is_judged_by_its_difference_though_its_slopes_vanish():
    def step(rows):
        return -torch.cos(math.pi * rows)

    rows = torch.tensor([[0.0], [1.0]])
    assert credo_penalty(step, rows, [EffectPrior(0)]) < 1e-6
    assert credo_penalty(step, rows, [EffectPrior(0, is_binary=True)]) == 2


def test_a_total_effect_takes_every_path_and_keeps_each_rows_noise():
    chain = {1: lambda rows: 2 * rows[:, 0], 2: lambda rows: rows[:, 1] ** 2}
    rows = torch.tensor([[1.0, 3.0, 0.0]])
    assert (
        credo_penalty(lambda x: x[:, 2], rows, [EffectPrior(0, effect="total")], equations=chain)
        == 12
    )


def test_training_with_it_removes_one_effect_and_keeps_a_monotone_one():
    with repeatable():
        model, rows = nn.Linear(3, 1), torch.randn(200, 3)
    priors = [EffectPrior(0), *(EffectPrior(x, direction="increasing") for x in (1, 2))]
    targets, optimiser = (
        rows @ torch.tensor([1.0, 1, -1]),
        torch.optim.Adam(model.parameters(), 0.02),
    )
    for _ in range(300):
        optimiser.zero_grad()
        (
            (model(rows)[:, 0] - targets).square().mean() + 5 * credo_penalty(model, rows, priors)
        ).backward()
        optimiser.step()
    assert model.weight[0].tolist() == pytest.approx([0, 1, 0], abs=0.15)
