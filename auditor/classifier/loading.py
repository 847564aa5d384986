"""From [model] to a classifier, whatever its format. Each format's library is imported on use."""

from dataclasses import replace
from pathlib import Path

from auditor.classifier.classifier import Classifier
from auditor.classifier.formats.factory import AnyModel, Function, from_code, from_memory
from auditor.classifier.formats.weights import HOW_TO_EXPORT, read_states
from auditor.classifier.network import Network
from auditor.classifier.vetting import vet
from auditor.config import Config, Source
from auditor.data.images import Pictures
from auditor.device import Device
from auditor.errors import InputError


def load_classifier(
    config: Config, device: Device, sample: Pictures, model: AnyModel | None = None
) -> Classifier:
    """The config's model, once it has proved usable on a sample of images."""
    if config.model is None:
        raise InputError("The configuration has no [model]. Add one, with classes and positive.")
    network = open_network(config.model, config.folder, device.name, model)
    classifier = Classifier(network, config.model)
    if len(sample):
        vet(classifier, sample)
        classifier.cast_understudy(sample, device)
    return classifier


def open_network(
    source: Source, folder: Path, device: str, model: AnyModel | None = None
) -> Network:
    """A `model` in memory stands in for the source, and stays on its own device."""
    if model is not None:
        return from_memory(model)
    if source.path and not source.path.exists():
        raise InputError(f"{source.path} does not exist. Check model.path.")
    if source.path and source.path.is_file():
        network = _from_file(source, source.path, device)
        return replace(network, files=(source.path, *network.files))
    network = _from_parts(source, folder)
    if not isinstance(network.module, Function):
        network.module.to(device)
    return replace(network, files=(source.weights, *network.files)) if source.weights else network


def _from_file(source: Source, path: Path, device: str) -> Network:
    if source.weights:
        raise InputError(f"{path} holds its own weights. Remove model.weights.")
    if path.suffix.lower() == ".onnx":
        from auditor.classifier.formats.onnx_file import from_onnx

        return from_onnx(path)
    from auditor.classifier.formats.exported import from_exported, from_torchscript, saved_as

    if kind := saved_as(path):
        return (from_exported if kind == "exported" else from_torchscript)(path, device)
    read_states(path)
    raise InputError(
        f"{path} holds weights, but no network. Name it as model.weights, beside a factory, an "
        f"architecture or a hub name. Or export the whole model. {HOW_TO_EXPORT}"
    )


def _from_parts(source: Source, folder: Path) -> Network:
    weights, key = source.weights, source.weights_key
    if code := source.factory or source.function:
        is_factory = bool(source.factory)
        return from_code(
            code, source.code or folder, is_factory=is_factory, weights=weights, weights_key=key
        )
    from auditor.classifier.formats import zoo

    if source.path:
        return zoo.from_folder(source.path, weights, key)
    if source.hub:
        return zoo.from_hub(source.hub, weights, key)
    if source.architecture and weights:
        return zoo.from_torchvision(source.architecture, weights, key)
    raise InputError(
        "[model] names no model. Give it a path, a hub name, a function, or a factory or an "
        "architecture with weights."
    )
