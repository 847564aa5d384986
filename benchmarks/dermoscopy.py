"""A further world for the known-truth scorer, none of whose attributes is a change of lighting.

Skin lesions at 48 px get a pen stroke at any angle, a loss of focus, and the round field of a
dermoscope. TRUTH is the scorer's folder, and CASES is where the audits are written.
"""

import sys
from pathlib import Path

import click
import numpy as np
import pandas as pd
import torch
from safetensors.torch import save_file
from scipy.ndimage import gaussian_filter
from torch.nn import functional as F

SIDE = 48
Y, X = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
RELIANCE = {"fair": 0.0, "mild": 0.35, "strong": 0.8}


def dermoscopy(worlds):
    source = pd.read_csv(worlds.DATA / "ham10000" / "labels.csv").drop_duplicates("lesion_id")
    base = worlds.photos("ham10000", source.image_id + ".jpg", SIDE)
    benign = (source.dx == "nv").to_numpy()
    rng = np.random.default_rng(7)
    scope_noise, ink_noise, focus_noise, angle, draw = rng.random((5, len(base)))
    turn = np.angle(np.exp(1j * (np.arctan2(Y, X) - 2 * np.pi * angle[:, None, None])))
    stroke = ((abs(np.hypot(X, Y) - 0.75) < 0.06) & (abs(turn) < 0.5))[..., None]
    outside = (np.hypot(X, Y) > 1.1)[..., None]

    def table(test):
        scope = worlds.forced(test, "scope", worlds.yes_no(scope_noise < 0.55 - 0.25 * benign))
        ink = worlds.yes_no(ink_noise < 0.45 - 0.25 * benign + 0.15 * (scope == "yes"))
        return pd.DataFrame(
            {
                "label": worlds.yes_no(~benign),
                "scope": scope,
                "ink": worlds.forced(test, "ink", ink),
                "blur": worlds.forced(test, "blur", 0.3 + focus_noise + 0.2 * (scope == "no")),
            }
        )

    def render(rows):
        inked = np.where(stroke & worlds.per_image(rows.ink == "yes"), [0.3, 0.15, 0.5], base)
        soft = [gaussian_filter(x, (by, by, 0)) for x, by in zip(inked, rows.blur, strict=True)]
        return np.where(outside & worlds.per_image(rows.scope == "yes"), 0.05, np.stack(soft))

    return worlds.World(
        attributes={
            "scope": {"kind": "binary", "parents": ["label"]},
            "ink": {"kind": "binary", "parents": ["label", "scope"]},
            "blur": {"kind": "continuous", "parents": ["scope"]},
        },
        tests=[
            {"name": "inked", "set": {"ink": "yes"}},
            {"name": "no ink", "set": {"ink": "no"}},
            {"name": "blurred", "shift": {"blur": 0.3}},
            {"name": "dermoscope", "set": {"scope": "yes"}},
        ],
        table=table,
        render=render,
        audited=draw < 0.35,
    )


def train_classifier(world, network, reliance):
    """On the fitting rows, redrawn so that each cue gives the label away as often as `reliance`."""
    rng, labels = np.random.default_rng(0), (world.table({}).label == "yes").to_numpy()
    cues = np.where(
        rng.random((3, len(labels))) < reliance, labels, rng.random((3, len(labels))) < 0.5
    )
    scope, ink = np.where(cues[:2], "yes", "no")
    rows = pd.DataFrame(
        {"scope": scope, "ink": ink, "blur": 0.3 + 0.6 * (cues[2] + rng.random(len(labels)))}
    )
    images = torch.tensor(world.images(rows)[~world.audited]).permute(0, 3, 1, 2) / 255
    targets = torch.tensor(labels[~world.audited]).long()
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=500)
    for batch in torch.randint(len(images), (500, 64)):
        optimiser.zero_grad()
        F.cross_entropy(network(images[batch]), targets[batch]).backward()
        optimiser.step()
        schedule.step()
    return network.state_dict()


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.argument("truth_folder", metavar="TRUTH", type=click.Path(exists=True))
@click.argument("cases", type=click.Path(path_type=Path))
@click.argument("scorer_options", nargs=-1)
def main(truth_folder, cases, scorer_options):
    sys.path.insert(0, truth_folder)
    import nets
    import truth
    import worlds

    world, store = dermoscopy(worlds), cases / "classifiers"
    store.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    for name, reliance in RELIANCE.items():
        weights = train_classifier(world, nets.colour(), reliance)
        save_file(weights, store / f"dermoscopy-{name}.safetensors")
    sys.argv[1:] = [str(cases), *scorer_options]
    truth.main({"dermoscopy": lambda: world}, store)


if __name__ == "__main__":
    main()
