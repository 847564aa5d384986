"""The one training loop."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from auditor import team
from auditor.checkpoints import NO_CHECKPOINT, Checkpoint
from auditor.data.encoding import Array
from auditor.device import Device
from auditor.progress import say, track


def train(
    network: nn.Module,
    loss: Callable[[], Tensor],
    *,
    steps: int,
    device: Device,
    title: str,
    rate: float = 0.01,
    layout: torch.memory_format = torch.channels_last,
    rng: torch.Generator | None = None,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> None:
    """Minimise `loss`, which draws its own batch, and leave the network in evaluation mode.

    Weight matrices are stepped by Muon, which needs far fewer steps than Adam. Parameters
    whose name contains "entry" or "exit" touch raw inputs or outputs, and stay with Adam.
    If `loss` draws from `rng` alone, going on from the checkpoint gives the same weights.
    Several processes share its batch if it runs the network through `team.across`.
    """
    network.to(device.name, memory_format=layout).train()  # type: ignore[call-overload]
    matrices: list[Tensor] = []
    others: list[Tensor] = []
    for name, parameter in network.named_parameters():
        inner = parameter.ndim > 1 and "entry" not in name and "exit" not in name
        (matrices if inner else others).append(parameter)
    optimisers: list[torch.optim.Optimizer] = [Muon(matrices, rate, device)] if matrices else []
    if others:
        optimisers.append(torch.optim.AdamW(others, 0.3 * rate, betas=(0.9, 0.99), fused=True))

    def share_of_rate(step: int) -> float:
        return min(1, (step + 1) / min(50, 0.1 * steps), (1 - step / steps) / 0.7)

    schedules = [torch.optim.lr_scheduler.LambdaLR(each, share_of_rate) for each in optimisers]
    parts: list[Any] = [network, *optimisers, *schedules]
    rng, done = rng or torch.Generator(), 0
    if saved := checkpoint.load():
        done, draws, states = saved
        rng.set_state(draws)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
        say(f"{title}: going on from step {done:,} of {steps:,}")
    for step in track(range(done + 1, steps + 1), title):
        network.zero_grad()
        loss().backward()
        team.average([each.grad for each in network.parameters() if each.grad is not None])
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
        if checkpoint.is_due or step == steps:
            checkpoint.save((step, rng.get_state(), [part.state_dict() for part in parts]))
    network.eval().zero_grad()
    if not all(parameter.isfinite().all() for parameter in network.parameters()):
        raise FloatingPointError(f"{title}: the weights are no longer finite")


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum (Jordan et al., 2024).

    torch.optim.Muon takes no convolutions, and needs bfloat16 even where that is emulated.
    """

    def __init__(self, parameters: Iterable[Tensor], rate: float, device: Device) -> None:
        super().__init__(parameters, {"lr": rate})
        self.precision = torch.bfloat16 if device.bfloat16 else torch.float32

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in (each for each in group["params"] if each.grad is not None):
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 0.08)
            # Channels last, so that flattening a convolution's kernel copies nothing.
            direction = weight.grad.lerp(momentum, 0.92).movedim(1, -1)
            update = _orthogonalise(direction.flatten(1).to(self.precision))
            weight.mul_(1 - 0.02 * group["lr"])
            weight.sub_(update.reshape(direction.shape).movedim(-1, 1), alpha=group["lr"])


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Bring every singular value near 1, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(4):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix


def steps_for(rows: int, per_root_row: float) -> int:
    """A generator's steps grow with the root of the rows, until more rows teach little."""
    return max(10, round(per_root_row * min(rows, 25_000) ** 0.5))


def row_sampler(weights: Array, rng: torch.Generator) -> Callable[[int], Tensor]:
    """Draws so many row numbers, in proportion to the weights."""
    bounds = torch.from_numpy(weights / weights.sum()).cumsum(0)[:-1]
    return lambda count: torch.searchsorted(
        bounds, torch.rand(count, generator=rng, dtype=bounds.dtype)
    )
