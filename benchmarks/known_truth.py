"""The worlds with a known answer, for the benchmarks that use them."""

import importlib
import sys
from pathlib import Path

import click
import torch
from safetensors.torch import load_file

truth_argument = click.argument("truth", type=click.Path(exists=True, path_type=Path))
cases_argument = click.argument("cases", type=click.Path(path_type=Path))


def build_world(truth, cases, name):
    """The world, written as an audit folder under `cases` if it is not there."""
    sys.path.insert(0, str(truth))
    scorer = importlib.import_module("truth")
    world = scorer.WORLDS[name]()
    if not (cases / name / "strong.toml").exists():
        scorer.build(name, world, truth / "models", cases / name)
    return world


def scores(weights, images):
    """The probability of "yes" that a world's classifier gives to images (N, H, W, C)."""
    network = importlib.import_module("nets").small_cnn(images.shape[3]).eval()
    network.load_state_dict(load_file(weights))
    with torch.no_grad():
        batches = torch.tensor(images).permute(0, 3, 1, 2).split(200)
        return torch.cat([network(batch / 255).softmax(1)[:, 1] for batch in batches]).numpy()
