"""Reading a torch network's activations, and making its outputs differentiable from one of them."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor, fx, nn


@dataclass(frozen=True)
class Site:
    """One tensor on the way through a network."""

    key: Hashable
    name: str
    kind: str  # of the layer or operation that made it
    shape: tuple[int, ...]


class Tap(Protocol):
    def sites(self, inputs: Tensor) -> list[Site]:
        """In the order in which they are computed."""
        ...

    def run(self, inputs: Tensor, site: Site) -> tuple[Tensor, Any]:
        """The site's activation, and the network's outputs as a function of it."""
        ...


Visit = Callable[[Site, Tensor], Tensor]


class TorchTap:
    def __init__(self, module: nn.Module) -> None:
        self.module = module

    def sites(self, inputs: Tensor) -> list[Site]:
        found = []

        def note(site: Site, value: Tensor) -> Tensor:
            found.append(site)
            return value

        with torch.no_grad():
            self._walk(inputs, note)
        return found

    def run(self, inputs: Tensor, site: Site) -> tuple[Tensor, Any]:
        kept = []

        def cut(here: Site, value: Tensor) -> Tensor:
            if here.key != site.key:
                return value
            torch.set_grad_enabled(True)  # only from here on, which saves the time of the rest
            kept.append(value.detach().requires_grad_())
            return kept[0].clone()  # an in-place ReLU may follow

        with torch.no_grad():
            returned = self._walk(inputs, cut)
        return kept[0], returned

    def watch(self, inputs: Tensor, site: Site) -> tuple[Tensor, Any]:
        """As `run`, with gradients that reach all the weights."""
        kept = []

        def keep(here: Site, value: Tensor) -> Tensor:
            if here.key == site.key:
                kept.append(value.clone())
            return value

        returned = self._walk(inputs, keep)
        return kept[0], returned

    def _walk(self, inputs: Tensor, visit: Visit) -> Any:
        if isinstance(self.module, fx.GraphModule):
            return _Walker(self.module, visit).run(inputs)
        calls: Counter[str] = Counter()

        def hook(name: str) -> Callable[..., Any]:
            def after(module: nn.Module, _: object, value: object) -> object:
                calls[name] += 1  # one ReLU may serve in several places
                if not isinstance(value, Tensor) or not value.is_floating_point():
                    return value
                kind = type(module).__name__
                return visit(Site((name, calls[name]), name, kind, value.shape), value)

            return after

        parts = [(name, each) for name, each in self.module.named_modules() if name]
        handles = [each.register_forward_hook(hook(name)) for name, each in parts]
        try:
            return self.module(inputs)
        finally:
            for handle in handles:
                handle.remove()


class _Walker(fx.Interpreter):
    """An exported program has operations where a module has layers."""

    def __init__(self, module: fx.GraphModule, visit: Visit) -> None:
        super().__init__(module)
        self.visit = visit

    def run_node(self, node: fx.Node) -> Any:
        value = super().run_node(node)
        if (
            node.op != "call_function"
            or not torch.is_tensor(value)
            or not value.is_floating_point()
        ):
            return value
        paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
        kind = getattr(node.target, "__name__", "").partition(".")[0]
        return self.visit(
            Site(node.name, "".join(paths[-1:]) or node.name, kind, value.shape), value
        )
