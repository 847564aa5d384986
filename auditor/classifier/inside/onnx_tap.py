"""Gradients through the end of an ONNX graph.

ONNX Runtime computes every tensor. The few operations after the chosen one are then done again in
torch, and checked against it.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor
from torch.nn import functional as F

from auditor.classifier.inside.taps import Site

RESHAPING = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout", "Cast"}


def _reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def reduced(x: Tensor, given: Tensor | None = None, axes: Any = (), **_: Any) -> Tensor:
        return function(x, axes if given is None else given.tolist())

    return reduced


def _gemm(a: Tensor, b: Tensor, c: Tensor | None = None, **options: Any) -> Tensor:
    product = (a.T if options.get("transA") else a) @ (b.T if options.get("transB") else b)
    return options.get("alpha", 1) * product + (0 if c is None else options.get("beta", 1) * c)  # type: ignore[no-any-return]


def _slice(x: Tensor, starts: Tensor, ends: Tensor, axes: Any = None, steps: Any = None) -> Tensor:
    for place, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        axis, step = (
            place if axes is None else int(axes[place]),
            1 if steps is None else steps[place],
        )
        x = x.index_select(axis, torch.arange(x.shape[axis])[start : end : int(step)])
    return x


# Inputs come by position and attributes by name. Each result is reshaped to what ONNX Runtime gave.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": torch.add,
    "Sub": torch.sub,
    "Mul": torch.mul,
    "Div": torch.div,
    "Pow": torch.pow,
    "Neg": torch.neg,
    "Exp": torch.exp,
    "Log": torch.log,
    "Sqrt": torch.sqrt,
    "Erf": torch.erf,
    "Tanh": torch.tanh,
    "Relu": torch.relu,
    "Sigmoid": torch.sigmoid,
    "MatMul": torch.matmul,
    "Where": torch.where,
    "HardSwish": F.hardswish,
    "Gemm": _gemm,
    "Slice": _slice,
    "ReduceMean": _reduction(torch.mean),
    "ReduceSum": _reduction(torch.sum),
    "ReduceMax": _reduction(torch.amax),
    "Max": lambda *xs: reduce(torch.maximum, xs),
    "Clip": lambda x, low=None, high=None: x.clamp(low, high),
    "LeakyRelu": lambda x, alpha=0.01: F.leaky_relu(x, alpha),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "Gelu": lambda x, approximate=b"none": F.gelu(x, approximate=approximate.decode()),
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "LogSoftmax": lambda x, axis=-1: x.log_softmax(axis),
    "GlobalAveragePool": lambda x: x.mean((2, 3)),
    "GlobalMaxPool": lambda x: x.amax((2, 3)),
    "AveragePool": lambda x, kernel_shape, strides=1, **_: F.avg_pool2d(x, kernel_shape, strides),
    "Conv": lambda x, weight, bias=None, group=1, **_: F.conv2d(x, weight, bias, groups=group),
    "Transpose": lambda x, perm: x.permute(perm),
    "Concat": lambda *xs, axis: torch.cat(xs, axis),
    "Gather": lambda x, at, axis=0: x.index_select(axis, at.flatten() % x.shape[axis]),
    "Split": lambda x, sizes=None, axis=0, num_outputs=None: (
        x.chunk(num_outputs, axis) if sizes is None else x.split(sizes.tolist(), axis)
    ),
    "LayerNormalization": lambda x, scale, bias=None, epsilon=1e-5, **_: F.layer_norm(
        x, scale.shape, scale, bias, epsilon
    ),
    "BatchNormalization": lambda x, scale, bias, mean, variance, epsilon=1e-5, **_: F.batch_norm(
        x, mean, variance, scale, bias, eps=epsilon
    ),
}


class OnnxTap:
    def __init__(
        self,
        model: onnx.ModelProto,
        entry: str,
        feed: Callable[[Tensor], object],
        start: Callable[[bytes], Any],
    ) -> None:
        """`feed` puts images into the form that the sessions from `start` take."""
        self.model, self.entry, self.feed, self.start = model, entry, feed, start
        self.nodes, self.outputs = self.model.graph.node, [x.name for x in self.model.graph.output]
        self.weights = {each.name: each for each in self.model.graph.initializer}
        self.exposed: list[str] = []

    def sites(self, inputs: Tensor) -> list[Site]:
        nodes = self._after(self.entry)
        values = self._fetch(inputs, [node.output[0] for node in nodes])
        return [
            Site(name, name, node.op_type, value.shape)
            for node in nodes
            if (value := values[name := node.output[0]]).is_floating_point()
        ]

    def run(self, inputs: Tensor, site: Site) -> tuple[Tensor, Any]:
        tail = self._after(site.name)
        used = {name for node in tail for name in (*node.input, *node.output) if name}
        values = self._fetch(inputs, sorted((used | {*self.outputs}) - self.weights.keys()))
        for name in used & self.weights.keys():
            values[name] = torch.tensor(numpy_helper.to_array(self.weights[name]))
        activation = values[site.name].requires_grad_()
        with torch.enable_grad():
            for node in tail:
                values |= _redone(node, values)
        return activation, {name: values[name] for name in self.outputs}

    def _after(self, name: str) -> list[onnx.NodeProto]:
        """The nodes that depend on a tensor's values, in order."""
        reached, nodes = {name}, []
        for node in self.nodes:
            if reached & {*node.input} and node.op_type not in ("Shape", "Size"):
                reached |= {*node.output}
                nodes.append(node)
        return nodes

    def _fetch(self, inputs: Tensor, names: Iterable[str]) -> dict[str, Tensor]:
        if (names := list(names)) != self.exposed:
            del self.model.graph.output[len(self.outputs) :]
            extra = (onnx.ValueInfoProto(name=x) for x in names if x not in self.outputs)
            self.model.graph.output.extend(extra)
            self.session, self.exposed = self.start(self.model.SerializeToString()), names
        found = self.session.run(names, self.feed(inputs))
        return {name: torch.as_tensor(each) for name, each in zip(names, found, strict=True)}


def _redone(node: onnx.NodeProto, values: dict[str, Tensor]) -> dict[str, Tensor]:
    if not values[node.output[0]].is_floating_point():
        return {}
    results: Any = values[node.input[0]]
    if node.op_type not in RESHAPING:
        if node.op_type not in OPERATIONS:
            raise NotImplementedError(f"its operation {node.op_type} is not differentiated")
        options = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        results = OPERATIONS[node.op_type](*map(values.get, node.input), **options)
    redone = {}
    for name, result in zip(
        node.output, [results] if torch.is_tensor(results) else results, strict=False
    ):
        expected = values[name]
        redone[name] = result.reshape(expected.shape).to(expected.dtype)
        slack = 1e-2 * float(expected.abs().max()) + 1e-6
        if not redone[name].allclose(expected, atol=slack):
            raise NotImplementedError(f"this form of its operation {node.op_type} is not known")
    return redone
