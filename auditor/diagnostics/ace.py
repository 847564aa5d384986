"""Average causal effects of a network's inputs (Chattopadhyay et al., 2019).

The inputs are taken not to cause one another. A `model` is any torch module or function from
(N, ...) to (N,) or (N, outputs), whose rows do not affect each other.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.polynomial import Legendre
from numpy.polynomial.legendre import legvander
from sklearn.linear_model import BayesianRidge
from torch import Tensor, nn

from auditor.classifier.network import evaluating
from auditor.data.encoding import Array

Model = Callable[[Tensor], Tensor]
Values = Sequence[float] | Array | Tensor
Estimator = Literal["monte carlo", "taylor"]
MOST_DEGREE = 10


@dataclass(frozen=True)
class Curve:
    values: Array
    expectations: Array  # E[F | do(input = value)]
    baseline: float

    @property
    def ace(self) -> Array:
        return self.expectations - self.baseline


def average_causal_effect(
    model: Model,
    data: Tensor,
    feature: int,
    values: Values,
    *,
    output: int = 0,
    method: Estimator = "monte carlo",
    baseline: float | None = None,
) -> Curve:
    """The effect of setting one column of `data` (N, features) to each of the rising `values`.

    "taylor" is exact for a quadratic model, and blind to the bends of a ReLU. The default
    baseline is the curve's mean over the values' range.
    """
    grid, means = np.asarray(values, float), []
    with _borrowed(model):
        for value in grid:
            rows = data.detach().clone()
            rows[:, feature] = value
            means.append(_expectation(model, rows, output, method))
    return _curve(grid, np.array(means), baseline)


def recurrent_causal_effect(
    model: Model,
    sequences: Tensor,
    time: int,
    feature: int,
    values: Values,
    *,
    feedback: bool = True,
    output: int = 0,
    method: Estimator = "monte carlo",
    baseline: float | None = None,
) -> Curve:
    """The effect of one input at one `time` on the output after all `sequences` (N, T, F).

    With `feedback`, the model predicts the next step from those so far, and its predictions
    replace every step after the intervention. Without it, the later steps stay as observed.
    """
    grid, means = np.asarray(values, float), []
    with _borrowed(model):
        for value in grid:
            rolled = sequences.detach().clone()
            rolled[:, time, feature] = value
            with torch.no_grad():
                for step in range(time % rolled.shape[1] + 1, rolled.shape[1]) if feedback else ():
                    rolled[:, step] = model(rolled[:, :step])
            means.append(_expectation(model, rolled, output, method))
    return _curve(grid, np.array(means), baseline)


def look_back(model: Model, sequences: Tensor, threshold: float = 1e-150) -> float:
    """The mean first lag at which the output's Jacobian has a determinant under the threshold."""
    with _borrowed(model), torch.enable_grad():
        inputs = sequences.detach().clone().requires_grad_()
        outputs = model(inputs).reshape(len(inputs), -1)
        rows = [torch.autograd.grad(each.sum(), inputs, retain_graph=True)[0] for each in outputs.T]
    volumes = torch.linalg.svdvals(torch.stack(rows, 2).flip(1).double()).log().sum(2)
    return float((volumes > np.log(threshold)).cumprod(1).sum(1).double().mean())


@dataclass(frozen=True)
class CausalRegressor:
    """A Bayesian polynomial through a curve. Marginal likelihood sets its degree and priors."""

    polynomial: Legendre
    fitted: BayesianRidge
    scale: float

    @classmethod
    def fit(cls, curve: Curve) -> "CausalRegressor":
        ends = curve.values.min(), curve.values.max()
        places, scale = np.interp(curve.values, ends, [-1, 1]), curve.expectations.std() or 1
        centre = curve.expectations.mean()
        fits = [
            BayesianRidge(fit_intercept=False, compute_score=True).fit(
                legvander(places, degree), (curve.expectations - centre) / scale
            )
            for degree in range(min(MOST_DEGREE, max(len(places) - 2, 0)) + 1)
        ]
        best = max(fits, key=lambda each: each.scores_[-1])
        return cls(Legendre(scale * best.coef_, ends) + centre, best, scale)

    @property
    def baseline(self) -> float:
        """The polynomial's mean over the range."""
        return float(self.polynomial.coef[0])

    def ace(self, values: Values) -> Array:
        return np.asarray(self.polynomial(np.asarray(values, float)) - self.baseline)

    def band(self, values: Values) -> Array:
        """One standard deviation of the fit. It is no sampling error."""
        offset, slope = self.polynomial.mapparms()
        design = legvander(offset + slope * np.asarray(values, float), len(self.fitted.coef_) - 1)
        return np.asarray(self.scale * self.fitted.predict(design, return_std=True)[1])


def mean_over_range(values: Array, heights: Array) -> Array:
    """The default baseline, along the first axis."""
    if len(values) == 1:
        return np.asarray(heights[0])
    return np.asarray(np.trapezoid(heights, values, axis=0) / (values[-1] - values[0]))


def _curve(values: Array, expectations: Array, baseline: float | None) -> Curve:
    default = float(mean_over_range(values, expectations))
    return Curve(values, expectations, default if baseline is None else baseline)


def _expectation(model: Model, rows: Tensor, output: int, method: Estimator) -> float:
    def scalar(inputs: Tensor) -> Tensor:
        return model(inputs).reshape(len(inputs), -1)[:, output]

    if method == "taylor":
        return sum(_taylor_terms(scalar, rows))
    if method != "monte carlo":
        raise ValueError(f"method is {method!r}. Use 'monte carlo' or 'taylor'.")
    with torch.no_grad():
        return float(torch.cat([scalar(part) for part in rows.split(4096)]).double().mean())


def _taylor_terms(scalar: Model, rows: Tensor) -> Iterator[float]:
    """F(μ) and ½·trace(HΣ), by one Hessian-vector product for each factor of Σ."""
    mean = rows.mean(0)
    _, lengths, axes = torch.linalg.svd((rows - mean).flatten(1), full_matrices=False)
    factors = (lengths[:, None] * axes / len(rows) ** 0.5).view(-1, *mean.shape)
    # cuDNN's recurrent layers have no second derivative.
    with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
        points = mean.expand_as(factors).clone().requires_grad_()
        heights = scalar(points)
        yield float(heights[0].detach())
        (slopes,) = torch.autograd.grad(heights.sum(), points, create_graph=True)
        if slopes.requires_grad:
            (bends,) = torch.autograd.grad(slopes, points, factors, materialize_grads=True)
            yield 0.5 * float((bends * factors).sum())


def _borrowed(model: Model) -> AbstractContextManager[None]:
    return evaluating(model) if isinstance(model, nn.Module) else nullcontext()
