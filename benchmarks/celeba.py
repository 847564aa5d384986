"""Edits of CelebA faces under a separately trained judge, and the paper's Table 3 beside ours.

The folder holds audit.toml, with the paper's tests, and the files that it names.
"""

import time
from pathlib import Path

import click
import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

import auditor
from auditor.config import Test
from auditor.probes.probe import Probe

EDITED = ["Smiling", "Eyeglasses"]
# Flip rate, share of flips upward and bias: Dash, Balasubramanian and Sharma (WACV 2022), Table 3.
PAPER = {
    "horizontal flip": (0.073, 0.436, -0.009),
    "brightness +20%": (0.192, 0.498, -0.001),
    "black hair": (0.103, 0.586, 0.018),
    "black hair, pale": (0.180, 0.937, 0.158),
    "blond hair": (0.115, 0.413, -0.020),
    "blond hair, pale": (0.155, 0.738, 0.073),
    "brown hair": (0.099, 0.704, 0.041),
    "brown hair, pale": (0.186, 0.942, 0.164),
    "bangs": (0.106, 0.526, 0.005),
}


def f1_scores(judge, images, wanted):
    read = judge.read(images).values
    return {name: f1_score(wanted[name].cat.codes, read[name].argmax(1)) for name in EDITED}


def edit_quality(store):
    """Each audited face gets the value of another, drawn at random, so that the share of each
    value, on which F1 depends, is that of the real images."""
    fitting, audited = store.dataset.fitting, store.dataset.audited
    judge = Probe(fitting.shape, fitting.attributes[EDITED], store.device, seed=1000)
    judge.fit(fitting.images, fitting.attributes, np.ones(len(fitting)), steps=3000, title="Judge")
    rows = {"real images": f1_scores(judge, audited.images, audited.attributes)}
    for name in EDITED:
        wanted = audited.attributes.copy()
        wanted[name] = wanted[name].sample(frac=1, random_state=0).array
        images, levels = audited.images[:].clone(), wanted[name].cat.categories
        with store.edits([Test(name=level, set={name: level}) for level in levels]) as both:
            for level, edits in zip(levels, both, strict=True):
                drawn = (wanted[name] == level).to_numpy()[edits.rows]
                images[edits.rows[drawn]] = edits.images[drawn]
                read = judge.read(edits.images).values[name].argmax(1)
                share = np.mean(levels[read] == level)
                print(f"{name} = {level}: {edits.manner}, judged so {share:.3f}")
        rows[f"do({name})"] = f1_scores(judge, images, wanted)
    return pd.DataFrame(rows).T


def table_3(results):
    rows = {
        each.name: [
            each.flip_rate.estimate,
            each.up_share.estimate,
            each.bias.estimate,
            each.bias.low,
            each.bias.high,
            getattr(each, "verdict", ""),
            *PAPER.get(each.name, [None] * 3),
        ]
        for each in [*results.controls, *results.tests]
    }
    columns = [
        "flips",
        "up",
        "bias",
        "low",
        "high",
        "verdict",
        "paper flips",
        "paper up",
        "paper bias",
    ]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--cache", required=True, help="The store. An empty one times the fit.")
def main(folder, cache):
    start = time.perf_counter()
    store = auditor.fit(folder / "audit.toml", cache=cache)
    print(f"Fitting took {time.perf_counter() - start:.0f} s")
    print(edit_quality(store).round(3).to_string())
    print(table_3(auditor.audit(folder / "audit.toml", cache=cache)).round(3).to_string())


if __name__ == "__main__":
    main()
