"""The last layer of a network that still knows where things are."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

import torch
from torch import Tensor

from auditor.classifier.classifier import Runner
from auditor.classifier.formats.factory import Function
from auditor.classifier.inside.taps import Site, Tap, TorchTap
from auditor.classifier.network import batch_size, evaluating, in_batches_of
from auditor.classifier.outputs import chosen_outputs
from auditor.errors import InputError, suggestion

Score = Callable[[Tensor], Tensor]  # (N, outputs) -> (N,)
Layout = Literal["channels first", "channels last", "tokens"]
MOST_PREFIX_TOKENS, MOST_TRIED = 8, 8


class NoGradient(Exception):
    """Its message says why."""


@dataclass(frozen=True)
class Layer:
    runner: Runner
    tap: Tap
    site: Site
    layout: Layout
    memory_format: torch.memory_format = torch.contiguous_format  # of the inputs, for `read`

    @property
    def name(self) -> str:
        return f"{self.site.name} ({self.site.kind})"

    def read(self, inputs: Tensor, score: Score) -> tuple[Tensor, Tensor]:
        """Activations and the score's gradients, both (N, channels, rows, columns)."""
        runner = self.runner

        def differentiate(batch: Tensor) -> tuple[Tensor, Tensor]:
            placed = runner.placed(batch).contiguous(memory_format=self.memory_format)
            activation, returned = self.tap.run(placed, self.site)
            with torch.enable_grad():
                total = score(
                    chosen_outputs(returned, len(batch), runner.network, runner.head)
                ).sum()
                (gradient,) = torch.autograd.grad(total, activation)
            return activation.detach(), gradient.nan_to_num(0, 0, 0)

        with evaluating(runner.network.module):
            both = in_batches_of(runner.network.batch, differentiate, inputs)
        activations, gradients = (self._as_maps(each.float().cpu(), inputs) for each in both)
        return activations, gradients

    def look(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Activations and outputs."""
        with evaluating(self.runner.network.module):
            activations, outputs = self._passed(self.tap.run, inputs)
        return activations.detach().cpu(), outputs.detach().cpu()

    def watch(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The same of a torch network, for training on both."""
        assert isinstance(self.tap, TorchTap)
        return self._passed(self.tap.watch, inputs)

    def _passed(
        self, run: Callable[[Tensor, Site], tuple[Tensor, Any]], inputs: Tensor
    ) -> tuple[Tensor, Tensor]:
        runner = self.runner

        def forward(batch: Tensor) -> tuple[Tensor, Tensor]:
            activation, returned = run(runner.placed(batch), self.site)
            return activation, chosen_outputs(returned, len(batch), runner.network, runner.head)

        activations, outputs = in_batches_of(runner.network.batch, forward, inputs)
        return self._as_maps(activations, inputs), outputs

    def _as_maps(self, values: Tensor, inputs: Tensor) -> Tensor:
        if self.layout == "tokens":
            rows, columns = _grid(values.shape[1], inputs) or (0, 0)
            values = values[:, -rows * columns :].unflatten(1, (rows, columns))
        return values if self.layout == "channels first" else values.permute(0, 3, 1, 2)


def find_layer(runner: Runner, inputs: Tensor, score: Score, name: str | None = None) -> Layer:
    """The last feature map, or a transformer's last LayerNorm whose patches have a gradient."""
    tap, reason = _tap(runner), "it has no convolution or patches"
    count = batch_size(runner.network.batch, len(inputs))
    with evaluating(runner.network.module):
        sites = tap.sites(runner.placed(inputs[torch.arange(count) % len(inputs)]))
    sites = [site for site in sites if site.shape[:1] == (count,)]
    candidates = list(_spatial(sites, inputs, is_named=bool(name)))
    if name and not (candidates := [each for each in candidates if each[0].name == name]):
        names = dict.fromkeys(site.name for site, _ in _spatial(sites, inputs, is_named=True))
        raise InputError(f"{runner.name} has no spatial layer {name!r}. {suggestion(name, names)}")
    for site, layout in islice(candidates, MOST_TRIED):
        layer, reason = Layer(runner, tap, site, layout), "its gradient is zero"
        try:
            if layer.read(inputs, score)[1].any():
                return _fastest(layer, inputs, score)
        except NotImplementedError as error:
            raise NoGradient(str(error)) from error
        except (RuntimeError, TypeError):
            reason = "its output cannot be differentiated"
    raise NoGradient(reason)


def _fastest(layer: Layer, inputs: Tensor, score: Score) -> Layer:
    """Channels last, unless the model's code depends on the usual layout."""
    if isinstance(layer.tap, TorchTap):
        faster = replace(layer, memory_format=torch.channels_last)
        with suppress(Exception):
            faster.read(inputs, score)
            return faster
    return layer


def _tap(runner: Runner) -> Tap:
    module = runner.network.module
    if isinstance(module, Function):
        raise NoGradient("the layers of a function are out of sight")
    if any(isinstance(each, torch.jit.ScriptModule) for each in module.modules()):
        raise NoGradient("the layers of TorchScript are out of reach")
    return runner.network.tap() if runner.network.tap else TorchTap(module)


def _spatial(sites: list[Site], inputs: Tensor, is_named: bool) -> Iterator[tuple[Site, Layout]]:
    """From last to first."""
    convolved = [
        place
        for place, site in enumerate(sites)
        if "conv" in site.kind.lower() and len(site.shape) == 4 and math.prod(site.shape[2:]) > 1
    ]
    last = convolved[-1] if convolved else 0
    norms = [x for x in sites[last:] if re.search("layer_?norm|rms_?norm", x.kind.lower())]
    # Swin has tokens inside its blocks, but ends on a map.
    usable = sites if is_named else norms if norms and len(norms[-1].shape) != 4 else []
    tokens = [site for site in usable if len(site.shape) == 3 and _grid(site.shape[1], inputs)]
    yield from ((site, "tokens") for site in reversed(tokens))
    if not convolved or (tokens and not is_named):
        return
    # No finer than the last convolution, which leaves out a table of attention.
    finest = inputs.shape[2:] if is_named else sites[last].shape[2:]
    layouts: dict[Layout, slice] = {"channels first": slice(2, 4), "channels last": slice(1, 3)}
    for site in reversed(sites):
        for layout, axes in layouts.items() if len(site.shape) == 4 else ():
            rows, columns = site.shape[axes]
            is_in_shape = (
                abs(columns - rows * inputs.shape[3] / inputs.shape[2]) < 2 + 0.2 * columns
            )
            if 1 < rows <= finest[0] and 1 < columns <= finest[1] and is_in_shape:
                yield site, layout
                break


def _grid(tokens: int, inputs: Tensor) -> tuple[int, int] | None:
    """The rows and columns of patches, once the class and register tokens are dropped."""
    height, width = inputs.shape[2:]
    for patch in range(1, min(height, width) // 2 + 1):
        if 0 <= tokens - (height // patch) * (width // patch) <= MOST_PREFIX_TOKENS:
            return height // patch, width // patch
    return None
