import numpy as np
import pytest
import torch
from sklearn.datasets import load_iris
from torch import nn

from auditor.device import repeatable
from auditor.diagnostics.ace import (
    CausalRegressor,
    average_causal_effect,
    look_back,
    recurrent_causal_effect,
)

GRID = np.linspace(0, 1, 101)


def with_moments(mean, covariance):
    """Rows with exactly these moments."""
    noise = np.random.default_rng(0).normal(size=(2000, len(mean)))
    white = np.linalg.svd(noise - noise.mean(0), full_matrices=False)[0] * len(noise) ** 0.5
    return torch.tensor(white @ np.linalg.cholesky(covariance).T + mean)


@pytest.mark.parametrize("method", ["monte carlo", "taylor"])
def test_the_quadratic_case(method):
    data = with_moments([0, 1, 2], [[1, 0.3, 0], [0.3, 4, 0.5], [0, 0.5, 1]])

    def model(u):
        return u[:, 0] ** 2 + u[:, 0] * u[:, 1] + u[:, 1] ** 2 + u[:, 1] * u[:, 2]

    curve = average_causal_effect(model, data, 0, GRID, method=method)
    regressor = CausalRegressor.fit(curve)
    assert curve.expectations == pytest.approx(GRID**2 + GRID + 7.5)
    assert (curve.baseline, curve.ace[-1]) == pytest.approx((25 / 3, 7 / 6), abs=1e-4)
    assert (regressor.baseline, *regressor.ace([1])) == pytest.approx((25 / 3, 7 / 6), abs=1e-6)
    assert regressor.polynomial.degree() == 2
    assert regressor.band(GRID).max() < 1e-3


def test_taylor_is_blind_to_a_relu():
    data = torch.randn(200_000, 2, generator=torch.Generator().manual_seed(0)).double()
    data -= data.mean(0)
    exact, rough = (
        average_causal_effect(lambda u: u[:, 0] * u[:, 1].relu(), data, 0, [1], method=method)
        for method in ("monte carlo", "taylor")
    )
    assert exact.expectations[0] == pytest.approx(0.39894, abs=3e-3)
    assert rough.expectations[0] == pytest.approx(0, abs=1e-9)


def test_on_iris_long_petals_cause_virginica_by_every_estimate():
    inputs, labels = map(torch.tensor, load_iris(return_X_y=True))
    inputs = ((inputs - inputs.amin(0)) / (inputs.amax(0) - inputs.amin(0))).float()
    with repeatable():
        model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3), nn.Softmax(1))
    optimiser = torch.optim.Adam(model.parameters(), 0.03, weight_decay=0.02)
    for _ in range(300):
        optimiser.zero_grad()
        nn.functional.nll_loss(model(inputs).log(), labels).backward()
        optimiser.step()
    assert (model(inputs).argmax(1) == labels).float().mean() > 0.9
    for species, direction in {0: -1, 2: +1}.items():
        exact, rough = (
            average_causal_effect(model, inputs, 2, GRID[::5], output=species, method=method)
            for method in ("monte carlo", "taylor")
        )
        assert (direction * np.diff(exact.ace) > 0).all()
        assert np.ptp(exact.ace) > 0.2
        assert rough.ace == pytest.approx(exact.ace, abs=0.1)
        assert CausalRegressor.fit(exact).ace(exact.values) == pytest.approx(exact.ace, abs=2e-3)
    # Where the rows lie close together, the second order is all that matters.
    close = torch.lerp(inputs.mean(0), inputs, 0.2)
    exact, rough = (
        average_causal_effect(model, close, 2, GRID[::5], method=method).expectations
        for method in ("monte carlo", "taylor")
    )
    assert rough == pytest.approx(exact, abs=1e-3)
    assert model.training


SEQUENCES = torch.randn(300, 5, 2, generator=torch.Generator().manual_seed(0)).double()


@pytest.mark.parametrize("method", ["monte carlo", "taylor"])
def test_an_intervention_is_fed_back_through_a_recurrence(method):
    def model(steps):
        return steps[:, -1] @ torch.tensor([[0.5, 0], [0, 0.9]]).double()

    fed, unrolled = (
        recurrent_causal_effect(model, SEQUENCES, 2, 0, [0, 1], feedback=feedback, method=method)
        for feedback in (True, False)
    )
    assert np.diff(fed.expectations) == pytest.approx(0.5**3)
    assert np.diff(unrolled.expectations) == pytest.approx(0)


def test_taylor_is_near_monte_carlo_for_a_recurrent_network():
    with repeatable():
        cell = nn.GRU(2, 2, batch_first=True).double()
    exact, rough = (
        recurrent_causal_effect(
            lambda steps: cell(steps)[0][:, -1], 0.4 * SEQUENCES, 3, 0, [-1, 0, 1], method=method
        )
        for method in ("monte carlo", "taylor")
    )
    assert np.ptp(exact.ace) > 0.02
    assert rough.expectations == pytest.approx(exact.expectations, abs=2e-3)


def test_the_look_back_is_the_first_lag_without_influence():
    assert look_back(lambda steps: steps[:, -3:].sum(1), SEQUENCES) == 3
