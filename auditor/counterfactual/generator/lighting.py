"""Attributes that act as light does: on gain, gamma, black level and smooth shading.

Cameras, exposure and overall tone are of this kind. A tone curve renders them at any resolution
and cannot move a shape, so it stays right on combinations that the data never show, where a
neural network has to guess. The curve is fitted by the method of moments: once it is undone, the
images' statistics must no longer depend on the attribute.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from numpy.polynomial.legendre import legvander
from torch import Tensor
from torch.nn import functional as F

from auditor.counterfactual.generator.traces import SIGNIFICANT, Contrast, Design, local_statistics
from auditor.data.encoding import Array, residuals, span_of

SHADING_DEGREE = 6
SHADES = [(i, j) for i in range(SHADING_DEGREE + 1) for j in range(SHADING_DEGREE + 1 - i)][1:]
PROMISING, EXPLAINED = 0.6, 0.9  # shares of an attribute's trace
DAMPING = (300, 100, 30, 10, 3, 1, 0.3, 0.3)  # one round each; the first steps are far from linear


class Lighting:
    """Images are gain · shading · (neutral + black level) ^ gamma, each additive in attributes."""

    def __init__(self, design: Design, coefficients: dict[str, Tensor]) -> None:
        self.design = design
        self.coefficients = coefficients

    def undo(self, images: Tensor, attributes: pd.DataFrame) -> Tensor:
        """The images (N, C, H, W) in [0, 1], as they would be under average lighting."""
        return _undo(images, self.settings(attributes)) if self.coefficients else images

    def apply(self, neutral: Tensor, attributes: pd.DataFrame) -> Tensor:
        if not self.coefficients:
            return neutral
        gain, gamma, black = _curve(self.settings(attributes), neutral)
        return gain * (neutral + black).clamp(min=0) ** gamma

    def settings(self, attributes: pd.DataFrame) -> Tensor:
        parts = [
            torch.from_numpy(self.design(attributes[name])).float() @ coefficients
            for name, coefficients in self.coefficients.items()
        ]
        return torch.stack(parts).sum(0)


def _curve(settings: Tensor, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    _, channels, height, width = images.shape
    # Bounded, so that a diverging fit or a far extrapolation still gives finite pixels.
    colour, shading = settings.clamp(-2, 2).to(images.device).split([3 * channels, len(SHADES)], 1)
    log_gain, log_gamma, black = colour[:, :, None, None].chunk(3, 1)
    if shading.any():
        down, along = (
            torch.from_numpy(legvander((2 * np.arange(n) + 1) / n - 1, SHADING_DEGREE)).float()
            for n in (height, width)
        )
        fields = torch.stack([torch.outer(down[:, i], along[:, j]) for i, j in SHADES])
        log_gain = log_gain + torch.tensordot(shading, fields.to(images.device), 1)[:, None]
    return log_gain.exp(), log_gamma.exp(), black


def _undo(images: Tensor, settings: Tensor) -> Tensor:
    gain, gamma, black = _curve(settings, images)
    return torch.as_tensor((images / gain) ** (1 / gamma) - black)


def fit_lighting(
    images: Tensor, table: pd.DataFrame, design: Design, contrasts: dict[str, Contrast]
) -> Lighting:
    """Give a curve to each attribute whose trace in the images a curve can account for."""
    span, raw = span_of(table, table.columns), _statistics(images)

    def extended(lighting: Lighting, view: _View, new: str) -> tuple[Lighting, _View]:
        trial = Lighting(design, dict(lighting.coefficients))
        for damping in DAMPING:
            for name in [*lighting.coefficients, new]:
                step, _ = view.best_step(contrasts[name], trial.coefficients.get(name), damping)
                update = torch.from_numpy(contrasts[name].to_coefficients @ step).float()
                trial.coefficients[name] = trial.coefficients.get(name, 0) + update
            view = _View.of(images, trial.settings(table), span)
        return trial, view

    lighting = Lighting(design, {})
    view = _View.of(images, torch.zeros(len(images), 3 * images.shape[1] + len(SHADES)), span)
    untried = list(contrasts)
    while untried:
        shares = {name: view.best_step(contrasts[name], None, DAMPING[-1])[1] for name in untried}
        name = max(untried, key=shares.__getitem__)
        if shares[name] < PROMISING:
            break
        untried.remove(name)
        trial, after = extended(lighting, view, name)
        before, left = (after.trace(contrasts[name], each) for each in (raw, after.statistics))
        explained = _signal(left) < (1 - EXPLAINED) * _signal(before)
        if explained and _evens_out(images, trial.undo(images, table), contrasts[name]):
            lighting, view = trial, after
    return lighting


def _evens_out(images: Tensor, neutral: Tensor, contrast: Contrast) -> bool:
    """Flattening the contrast also hides a texture or a blur, but it makes images more alike."""

    def coarse_trace(pixels: Tensor) -> float:
        tones = F.adaptive_avg_pool2d(pixels.clamp(-1, 3), 2).flatten(1).numpy()
        return float(contrast.z_scores(np.hstack([tones, np.abs(tones - tones.mean(0))])).max())

    return coarse_trace(neutral) < max(SIGNIFICANT, 0.5 * coarse_trace(images))


@dataclass(frozen=True)
class _View:
    """Statistics of the images with a lighting undone, and how they answer to its settings."""

    statistics: Array  # by row
    whiten: Array  # makes their noise independent and of unit size
    slopes: Array  # by setting, whitened

    @classmethod
    def of(cls, images: Tensor, settings: Tensor, span: Array) -> "_View":
        statistics = _statistics(_undo(images, settings))
        noise = residuals(statistics, span)
        covariance = noise.T @ noise / len(noise)
        # The floor keeps rounding and clipping, which no curve models, from deciding the fit.
        floor = 0.02 * np.diag(covariance) + (1 / 255) ** 2
        whiten = np.linalg.inv(np.linalg.cholesky(covariance + np.diag(floor))).T
        few, nudge = slice(200), 0.01
        nudged = (settings[few] + nudge * one for one in torch.eye(settings.shape[1]))
        moved = [statistics[few] - _statistics(_undo(images[few], each)) for each in nudged]
        return cls(statistics, whiten, np.mean(moved, axis=1) @ whiten / nudge)

    def trace(self, contrast: Contrast, statistics: Array) -> Array:
        return np.asarray(contrast.directions.T @ statistics @ self.whiten)

    def best_step(
        self, contrast: Contrast, current: Tensor | None, damping: float
    ) -> tuple[Array, float]:
        """The settings that best account for a trace, and the share of it that they do."""
        trace = self.trace(contrast, self.statistics)
        total = _signal(trace)

        def solve(free: int) -> Array:
            part = self.slopes[:free]
            step = np.linalg.solve(part @ part.T + damping * np.eye(free), part @ trace.T).T
            return np.pad(step, [(0, 0), (0, len(self.slopes) - free)])

        plain, shaded = solve(len(self.slopes) - len(SHADES)), solve(len(self.slopes))
        gained = np.square((shaded - plain) @ self.slopes).sum()
        has_shading = current is not None and bool(current[:, -len(SHADES) :].any())
        needs_shading = gained > 3 * len(trace) * len(SHADES) + 0.1 * max(total, 0)
        step = shaded if has_shading or needs_shading else plain
        visible = total > 6 * np.sqrt(2 * trace.size) + 1
        return step, 1 - _signal(trace - step @ self.slopes) / total if visible else 0.0


def _statistics(images: Tensor) -> Array:
    parts = [local_statistics(batch.clamp(-1, 3), 8) for batch in images.split(250)]
    return torch.cat(parts).flatten(1).double().numpy()


def _signal(trace: Array) -> float:
    """The squared length of a whitened trace, less what noise alone would give."""
    return float(np.square(trace).sum() - trace.size)
