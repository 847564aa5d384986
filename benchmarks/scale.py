"""Time, memory and disk of a cold audit, at some rows and at ten times as many.

TRUTH is the known-truth scorer's folder, with data/ beside it. The rows are shifted copies of
CelebA's faces at 64 px, or of FairFace's at 224 px with a watermark on some.
"""

import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import click
import numpy as np
import pandas as pd
import tomlkit
from known_truth import truth_argument
from PIL import Image, ImageChops

ROWS = {"64": 26_000, "224": 6000}


def celeba(truth, count):
    folder = truth.parent / "data/celeba"
    config = tomlkit.loads((folder / "audit.toml").read_text()).unwrap()
    config["model"] |= {"code": str(folder), "weights": str(folder / "attractive.safetensors")}
    config["test"] = [test for test in config["test"] if test["name"] in ("pale", "bangs")]
    table = repeated(pd.read_csv(folder / "labels.csv").sample(frac=1, random_state=0), count)
    return (
        folder,
        config,
        table.assign(person=table.person.astype(str) + table["copy"].map(" {}".format)),
    )


def fairface(truth, count):
    folder = truth.parent / "data/fairface"
    table = repeated(pd.read_csv(folder / "labels.csv"), count)
    older = ~table.age.isin(["0-2", "3-9", "10-19", "20-29"])
    marked = np.random.default_rng(0).random(count) < 0.35 + 0.3 * older
    split = np.where(table.index % 10, "train", "test")
    config = {
        "data": {"images": "images.zip", "table": "labels.csv", "image": "file"}
        | {"label": "older", "split": "split"},
        "model": {"factory": f"{truth}/nets.py:colour", "classes": [0, 1], "positive": 1}
        | {"weights": str(truth / "models/closeups-strong.safetensors")},
        "attributes": {"marked": {"kind": "binary", "parents": ["older"]}},
        "test": [{"name": "marked", "set": {"marked": True}}],
    }
    return folder, config, table.assign(older=older, marked=marked, split=split)


def repeated(table, count):
    rows = np.arange(count)
    return table.iloc[rows % len(table)].reset_index(drop=True).assign(copy=rows // len(table))


def write_images(source, table, path):
    row, column = np.mgrid[:224, :224]
    watermark = (64 * (((row + column) % 4 < 2) - 0.5) * (row >= 168))[..., None]
    with zipfile.ZipFile(source / "images.zip") as old, zipfile.ZipFile(path, "w") as new:
        for each in table.itertuples():
            image = ImageChops.offset(Image.open(old.open(each.file)), *divmod(each.copy, 4))
            if getattr(each, "marked", False):
                image = Image.fromarray((image + watermark).clip(0, 255).astype(np.uint8))
            image.save(content := io.BytesIO(), "JPEG", quality=90)
            new.writestr(f"{each.Index}.jpg", content.getvalue())


def audit(folder):
    """Seconds, and the most gigabytes of memory and of disk."""
    command = [sys.executable, "-m", "auditor", "audit", "audit.toml", "--out", "report"]
    start, before, disk = time.perf_counter(), shutil.disk_usage(folder).used, 0
    process = subprocess.Popen(command, cwd=folder)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        disk = max(disk, shutil.disk_usage(folder).used - before)
        time.sleep(0.5)
    assert os.waitstatus_to_exitcode(ended[1]) in (0, 1, 3)
    return time.perf_counter() - start, ended[2].ru_maxrss * 1024 / 1e9, disk / 1e9


@click.command(help=__doc__)
@truth_argument
@click.argument("side", type=click.Choice(list(ROWS)))
@click.option("--effort", default=0.1, help="Low, so that the fit does not hide the rest.")
def main(truth, side, effort):
    for count in (ROWS[side], 10 * ROWS[side]):
        source, config, table = (celeba if side == "64" else fairface)(truth.resolve(), count)
        with tempfile.TemporaryDirectory(dir=".") as name:
            folder = Path(name)
            write_images(source, table, folder / "images.zip")
            table.assign(file=table.index.map("{}.jpg".format)).to_csv(folder / "labels.csv")
            settings = config | {"generator": {"effort": effort}}
            (folder / "audit.toml").write_text(tomlkit.dumps(settings))
            figures = "{:.0f} s, {:.2f} GB of memory, {:.2f} GB of disk".format(*audit(folder))
        print(f"{count:,} rows at {side} px: {figures}", flush=True)


if __name__ == "__main__":
    main()
