"""Conditional flow matching (Lipman et al., 2023): run backwards to abduct, forwards to predict."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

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


@dataclass(frozen=True)
class Path:
    """A batch's way from noise to image. Keeping all of it makes reconstruction exact."""

    real: Batch
    states: Tensor  # (N, stops, C, H, W), from the noise onwards
    velocities: Tensor


@dataclass(frozen=True)
class Flow:
    network: Velocity
    stops: tuple[float, ...]  # the times at which the network is asked, from 0 to below 1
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
        # Train at the noise levels where the network is asked, favouring those that settle shapes.
        log_ratios = torch.tensor(self.stops[1:]).logit()
        centre, spread = log_ratios.mean() - 0.5, log_ratios.std()

        def loss() -> Tensor:
            batch = draw()
            noise = torch.randn(batch.images.shape, generator=rng).to(self.device.name)
            time = (centre + spread * torch.randn(len(noise), generator=rng)).sigmoid()
            time = time.to(self.device.name)
            mixed = torch.lerp(noise, batch.images, time.view(-1, 1, 1, 1))
            with self.device.autocast():
                velocity = self.network(mixed, time, batch.attributes, batch.context)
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
        """Follow the flow from the images back to their noise."""
        # The network has only ever seen images with some noise on them.
        noise = torch.randn(real.images.shape[1:], generator=torch.Generator().manual_seed(0))
        state = torch.lerp(noise.to(real.images.device), real.images, self.stops[-1])
        times, states, velocities = self.stops[::-1], [], []
        for index, time in enumerate(times):
            states.append(state)
            velocities.append(self._velocity(state, time, real.attributes, real.context))
            if index + 1 < len(times):
                state = state + _advance(times[: index + 2], velocities)
        return Path(real, torch.stack(states[::-1], 1), torch.stack(velocities[::-1], 1))

    def change(
        self, path: Path, rows: Tensor, attributes: Tensor, context: Tensor, strength: float
    ) -> Tensor:
        """How the rows' images differ when the same noise flows under other attributes."""
        change = torch.zeros_like(path.real.images[rows])
        # Guidance by overshooting the attributes works as well as by velocities, at half the cost.
        attributes = torch.lerp(path.real.attributes[rows], attributes, strength)
        times, drifts = (*self.stops, 1.0), []
        for index, time in enumerate(self.stops):
            state = path.states[rows, index] + change
            velocity = self._velocity(state, time, attributes, context)
            drifts.append(velocity - path.velocities[rows, index])
            change = change + _advance(times[: index + 2], drifts)
        # What is finer than the last stop belongs to the old content, and goes where that does.
        rendered = path.states[rows, -1] + (1 - self.stops[-1]) * path.velocities[rows, -1]
        replaced = F.max_pool2d(change.square().mean(1, keepdim=True), 3, 1, 1).sqrt() / REPLACED
        return change - (path.real.images[rows] - rendered) * replaced.clamp(max=1)

    @torch.no_grad()
    def _velocity(self, state: Tensor, time: float, attributes: Tensor, context: Tensor) -> Tensor:
        times = torch.full((len(state),), time, device=state.device)
        with self.device.autocast():
            return torch.as_tensor(self.network(state, times, attributes, context))


def stops_between(lowest: float, highest: float, count: int) -> tuple[float, ...]:
    """Zero, then times evenly spaced in log signal-to-noise ratio."""
    ratios = np.geomspace(lowest, highest, count - 1)
    return (0.0, *(ratios / (1 + ratios)).tolist())


def _advance(times: tuple[float, ...], slopes: list[Tensor]) -> Tensor:
    """One Adams-Bashforth step to the last of the times, given the slopes at those before it."""
    step = times[-1] - times[-2]
    if len(slopes) == 1 or times[-1] == 1:
        return step * slopes[-1]
    return step * torch.lerp(slopes[-2], slopes[-1], 1 + 0.5 * step / (times[-2] - times[-3]))
