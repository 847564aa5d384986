"""Conditional flow matching (Lipman et al., 2023): run backwards to abduct, forwards to predict."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch
from scipy import special
from torch import Tensor
from torch.nn import functional as F

from auditor import team
from auditor.checkpoints import Checkpoint
from auditor.counterfactual.generator.network import Velocity
from auditor.device import Device
from auditor.training import train

REPLACED = 0.2  # a change of this size leaves nothing of what was there


@dataclass(frozen=True)
class Batch:
    images: Tensor  # (N, C, H, W), spread about 0.5 around zero
    attributes: Tensor  # (N, A), encoded
    context: Tensor  # (N, C', H, W)

    def __getitem__(self, rows: Tensor | slice) -> "Batch":
        return Batch(self.images[rows], self.attributes[rows], self.context[rows])


@dataclass(frozen=True)
class Manner:
    strength: float = 1.0  # guidance: how hard the flows push towards the new attributes
    is_careful: bool = False  # they are asked at twice the stops, and so forget less of the image


@dataclass(frozen=True)
class Path:
    """A batch's way from noise to image. Keeping all of it makes reconstruction exact."""

    real: Batch
    followed: Callable[[tuple[float, ...]], tuple[Tensor, Tensor]]
    """States and velocities at those stops, (stops, N, C, H, W) from the noise onwards. Found on
    first use, since a change of lighting needs none."""


@dataclass(frozen=True)
class Flow:
    network: Velocity
    taught: tuple[float, ...]  # times from 0 to below 1, around which the network is trained
    stops: tuple[float, ...]  # the fewer at which it is asked, unless the edit is careful
    device: Device

    def fit(
        self,
        draw: Callable[[], Batch],
        *,
        steps: int,
        rng: torch.Generator,
        title: str,
        checkpoint: Checkpoint,
    ) -> None:
        # Favour the noise levels that settle shapes.
        log_ratios = torch.tensor(self.taught[1:]).logit()
        centre, spread = log_ratios.mean() - 0.5, log_ratios.std()

        def loss() -> Tensor:
            batch = draw()
            noise = torch.randn(batch.images.shape, generator=rng).to(self.device.name)
            time = (centre + spread * torch.randn(len(noise), generator=rng)).sigmoid()
            time = time.to(self.device.name)
            mixed = torch.lerp(noise, batch.images, time.view(-1, 1, 1, 1))
            inputs = mixed, time, batch.attributes, batch.context
            with self.device.autocast():
                velocity = team.across(lambda x: self.network(*(y[x] for y in inputs)), len(time))
            return F.mse_loss(velocity, batch.images - noise)

        train(
            self.network,
            loss,
            steps=steps,
            device=self.device,
            title=title,
            rng=rng,
            checkpoint=checkpoint,
        )

    def invert(self, real: Batch) -> Path:
        return Path(real, cache(partial(self._backwards, real)))

    def change(self, path: Path, rows: Tensor, edited: Batch, manner: Manner) -> Tensor:
        """How the rows' images differ when the same noise flows under other attributes."""
        real, edited = path.real[rows], edited[rows]
        stops = self.taught if manner.is_careful else self.stops
        step = _step_by_slope if manner.is_careful else _step_by_guess
        if manner.is_careful and 2 * len(rows) < len(path.real.images):  # too few to pay for all
            states, velocities = self._backwards(real, stops)
        else:
            states, velocities = (each[:, rows] for each in path.followed(stops))
        # Guidance by overshooting the attributes works as well as by velocities, at half the cost.
        attributes = torch.lerp(real.attributes, edited.attributes, manner.strength)
        times, changes, drifts = (*stops, 1.0), [torch.zeros_like(states[0])], []
        for index, time in enumerate(stops):
            velocity = self._velocity(states[index] + changes[-1], time, attributes, edited.context)
            drifts.append(velocity - velocities[index])
            changes.append(step(times[: index + 2], changes, drifts))
        # What is finer than the last stop belongs to the old content, and goes where that does.
        rendered, change = states[-1] + (1 - stops[-1]) * velocities[-1], changes[-1]
        replaced = F.max_pool2d(change.square().mean(1, keepdim=True), 3, 1, 1).sqrt() / REPLACED
        return change - (real.images - rendered) * replaced.clamp(max=1)

    def _backwards(self, real: Batch, stops: tuple[float, ...]) -> tuple[Tensor, Tensor]:
        # The network has only ever seen images with some noise on them.
        noise = torch.randn(real.images.shape[1:], generator=torch.Generator().manual_seed(0))
        states = [torch.lerp(noise.to(real.images.device), real.images, stops[-1])]
        times, velocities = stops[::-1], []
        for index, time in enumerate(times):
            velocities.append(self._velocity(states[-1], time, real.attributes, real.context))
            if index + 1 < len(times):
                states.append(_step_by_slope(times[: index + 2], states, velocities))
        return torch.stack(states[::-1]), torch.stack(velocities[::-1])

    @torch.no_grad()
    def _velocity(self, state: Tensor, time: float, attributes: Tensor, context: Tensor) -> Tensor:
        times = torch.full((len(state),), time, device=state.device)
        with self.device.autocast():
            return torch.as_tensor(self.network(state, times, attributes, context))


def stops_between(lowest: float, highest: float, count: int) -> tuple[float, ...]:
    """Zero, then times evenly spaced in log signal-to-noise ratio."""
    ratios = np.geomspace(lowest, highest, count - 1)
    return (0.0, *(ratios / (1 + ratios)).tolist())


def _step_by_slope(times: tuple[float, ...], states: list[Tensor], slopes: list[Tensor]) -> Tensor:
    """The state at the last of the times, from those before it, by Adams-Bashforth."""
    step, slope = times[-1] - times[-2], slopes[-1]
    if len(slopes) > 1 and times[-1] < 1:
        slope = slopes[-2].lerp(slope, 1 + 0.5 * step / (times[-2] - times[-3]))
    return torch.add(states[-1], slope, alpha=step)


def _step_by_guess(times: tuple[float, ...], states: list[Tensor], slopes: list[Tensor]) -> Tensor:
    """The same for long steps forwards. It extrapolates the guess of the clean image, which
    changes far more slowly than the slope, as DPM-Solver++ does (Lu et al., 2022)."""
    now, then = times[-2:]
    straight = torch.add(states[-1], slopes[-1], alpha=then - now)
    if {0, 1} & {*times[-3:]}:
        return straight
    before, ahead = np.diff(special.logit(times[-3:]))
    trend = states[-1] + (1 - now) * slopes[-1] - states[-2] - (1 - times[-3]) * slopes[-2]
    return straight.add_(trend, alpha=then * (ahead + np.expm1(-ahead)) / before)
