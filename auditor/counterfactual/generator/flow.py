"""Conditional flow matching (Lipman et al., 2023): run backwards to abduct, forwards to predict."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from auditor.counterfactual.generator.network import K, Velocity
from auditor.device import Device
from auditor.training import train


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
        self, draw: Callable[[], Batch], *, steps: int, rng: torch.Generator, title: str
    ) -> None:
        # Train at the noise levels where the network is asked, and a little around them.
        log_ratios = torch.tensor(self.stops[1:]).logit()
        centre, spread = K.get("mu", log_ratios.mean()), K.get("sd", log_ratios.std() + 0.2)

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
            self.network, loss, steps=steps, device=self.device, title=title, rate=K.get("lr", 0.01)
        )

    def invert(self, real: Batch) -> Path:
        """Follow the flow from the images back to their noise."""
        state = real.images * self.stops[-1]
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
        times, drifts = (*self.stops, 1.0), []
        for index, time in enumerate(self.stops):
            state = path.states[rows, index] + change
            if K.get("embed"):
                velocity = self._velocity(
                    state,
                    time,
                    torch.lerp(path.real.attributes[rows], attributes, strength),
                    context,
                )
            else:
                velocity = self._velocity(state, time, attributes, context)
                if strength != 1:
                    unedited = self._velocity(state, time, path.real.attributes[rows], context)
                    velocity = torch.lerp(unedited, velocity, strength)
            drifts.append(velocity - path.velocities[rows, index])
            change = change + _advance(times[: index + 2], drifts)
        return change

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
    if len(slopes) == 1 or times[-1] == 1 or K.get("euler"):
        return step * slopes[-1]
    return step * torch.lerp(slopes[-2], slopes[-1], 1 + 0.5 * step / (times[-2] - times[-3]))
