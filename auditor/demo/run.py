"""Train a classifier that takes a shortcut, audit and retrain it, and work out the true answer."""

import copy
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from scipy import special
from torch import Tensor, nn
from torch.nn import functional as F

from auditor.config import load_config
from auditor.demo.digits import Digits
from auditor.demo.network import build
from auditor.device import CPU, repeatable
from auditor.files import output_folder, refuse_clashes
from auditor.pipeline.auditing import audit
from auditor.pipeline.retraining import retrain
from auditor.progress import say
from auditor.report.render import REPORTED, RETRAINED
from auditor.results import Results, Retraining
from auditor.training import row_sampler, train

HERE = Path(__file__).parent
INPUTS = ("demo.txt", "audit.toml", "network.py", "model.safetensors", "labels.csv", "images")
ABOUT = "Written by 'auditor demo'. To run it again: auditor audit audit.toml --out . --overwrite\n"
AUDITED_SHARE = 0.3


@dataclass(frozen=True)
class Demo:
    results: Results
    retraining: Retraining
    truth: dict[str, tuple[float, float]]  # each test's true bias, before and after retraining


def run_demo(
    out: Path | str = "reports/demo", *, overwrite: bool = False, count: int = 5000
) -> Demo:
    """Write an ordinary audit folder of `count` digits, audit it, retrain, and find the truth."""
    out = Path(out)
    refuse_clashes(out, REPORTED, overwrite=overwrite)
    refuse_clashes(out / "retrained", RETRAINED, overwrite=overwrite)
    with output_folder(out, INPUTS, overwrite=overwrite) as staged:
        say("Drawing digits with a known thickness, intensity and slant")
        digits = Digits(count, seed=0)
        table = digits.table()
        images, audited = digits.render(table), int(AUDITED_SHARE * count)
        network = _train_with_shortcut(images[audited:], table[audited:])
        _write_inputs(
            staged,
            images,
            table.assign(split=np.where(table.index < audited, "test", "train")),
            network,
        )
    config = load_config(out / "audit.toml")
    results = audit(config, out, pictures=True, overwrite=overwrite)
    record = retrain(config, out / "retrained", overwrite=overwrite)
    retrained = copy.deepcopy(network)
    if record.comparison:
        retrained.load_state_dict(load_file(out / "retrained" / "model.safetensors"))

    @torch.no_grad()
    def shares_odd(images: Tensor) -> Tensor:
        decisions = [each(images[:audited] / 255).argmax(1) for each in (network, retrained)]
        return torch.stack(decisions).float().mean(1)

    edited = {test.name: digits.render(digits.table(test)) for test in config.tests}
    biases = {
        name: (shares_odd(each) - shares_odd(images)).tolist() for name, each in edited.items()
    }
    return Demo(
        results, record, {name: (before, after) for name, (before, after) in biases.items()}
    )


def _train_with_shortcut(images: Tensor, table: pd.DataFrame) -> nn.Module:
    """It is shown mostly bright odd digits and dim even ones."""
    odd = (table.parity == "odd").to_numpy()
    brightness = (table.intensity.to_numpy() - table.intensity.mean()) / table.intensity.std()
    rng = torch.Generator().manual_seed(0)
    rows = row_sampler(special.expit(6 * np.where(odd, brightness, -brightness)), rng)(len(odd))
    labels = torch.tensor(odd).long()
    with repeatable():
        network = build()

    def loss() -> Tensor:
        batch = rows[torch.randint(len(rows), (64,), generator=rng)]
        return F.cross_entropy(network(images[batch] / 255), labels[batch])

    train(network, loss, steps=300, device=CPU, title="Training the classifier")
    return network


def _write_inputs(folder: Path, images: Tensor, table: pd.DataFrame, network: nn.Module) -> None:
    (folder / "images").mkdir()
    files = [f"{row:04}.png" for row in range(len(table))]
    for file, image in zip(files, images, strict=True):
        Image.fromarray(image[0].numpy()).save(folder / "images" / file)
    table.assign(file=files).to_csv(folder / "labels.csv", index=False)
    weights = {key: each.contiguous() for key, each in network.state_dict().items()}
    save_file(weights, folder / "model.safetensors")
    for name in ("audit.toml", "network.py"):
        shutil.copyfile(HERE / name, folder / name)
    (folder / "demo.txt").write_text(ABOUT)
