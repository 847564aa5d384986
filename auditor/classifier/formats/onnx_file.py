"""ONNX files, run by ONNX Runtime."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from google.protobuf.message import Message
from torch import Tensor, nn

from auditor.classifier.inside.onnx_tap import OnnxTap
from auditor.classifier.network import (
    Network,
    blaming,
    fingerprint,
    in_batches_of,
    input_defaults,
)
from auditor.errors import InputError, listing

TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
}


class OnnxModule(nn.Module):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path, self.session = path, start_session(path)
        entry, *others = self.session.get_inputs()
        if others or len(entry.shape) not in (0, 4) or entry.type not in TYPES:
            found = listing(f"{each.type} {each.shape}" for each in [entry, *others])
            raise InputError(
                f"{path} takes {found}. Export it with one input: a batch of images, as floats "
                "or uint8, in NCHW or NHWC."
            )
        self.entry, self.dtype = entry.name, TYPES[entry.type]
        sizes = [each if isinstance(each, int) and each > 0 else None for each in entry.shape]
        batch, *shape = sizes or [None] * 4
        self.batch = batch or 1, batch
        self.channels_last = shape[2] in (1, 3) and shape[0] not in (1, 3)
        self.shape = [shape[2], *shape[:2]] if self.channels_last else shape

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return dict(in_batches_of(self.batch, self._run, images))

    def feed(self, images: Tensor) -> dict[str, object]:
        images = images.permute(0, 2, 3, 1) if self.channels_last else images
        images = (255 * images).round().clamp(0, 255) if self.dtype is np.uint8 else images
        return {self.entry: np.ascontiguousarray(images.detach().cpu().numpy(), self.dtype)}

    def _run(self, images: Tensor) -> dict[str, Tensor]:
        names = [each.name for each in self.session.get_outputs()]
        outputs = self.session.run(names, self.feed(images))
        return {name: torch.as_tensor(each) for name, each in zip(names, outputs, strict=True)}


def from_onnx(path: Path) -> Network:
    with blaming(path, "Export it again, and keep any file of weights beside it."):
        side_files = {*_side_files(onnx.load(path, "protobuf", load_external_data=False))}
        module = OnnxModule(path)
        files = tuple(path.parent / name for name in sorted(side_files))
        digest = fingerprint([path, *files])

    def tap() -> OnnxTap:
        return OnnxTap(onnx.load(path, "protobuf"), module.entry, module.feed, start_session)

    return Network(
        module,
        path.name,
        digest,
        input_defaults(module.shape),
        files=files,
        takes_bytes=module.dtype is np.uint8,
        batch=module.batch,
        tap=tap,
    )


def start_session(model: Path | bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = torch.get_num_threads()
    # Idle threads would spin, and take the cores from torch.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def _side_files(part: Message) -> Iterator[str]:
    if isinstance(part, onnx.TensorProto):
        yield from (entry.value for entry in part.external_data if entry.key == "location")
        return
    for kind, content in part.ListFields():
        if kind.message_type:
            for inner in [content] if isinstance(content, Message) else content:
                yield from _side_files(inner)
