"""Interruptions, full disks, damage and company."""

import errno
import itertools
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import toy
from PIL import Image
from safetensors.torch import load_file

import auditor
from auditor import InputError, checkpoints, results, training
from auditor.counterfactual import editing, store, strength
from auditor.data.dataset import load_dataset
from auditor.device import choose_device
from auditor.extras.concept_head import ConceptHead
from auditor.files import output_folder

RELEASED = Path(__file__).parent / "released"
# Runs an audit that kills itself at the given call of a function.
KILLED = """
import itertools, os, sys
import auditor.cli, auditor.checkpoints, auditor.training, auditor.counterfactual.editing
auditor.checkpoints.SECONDS_APART = 0
owner, name, count, *arguments = sys.argv[1:]
owner, calls = eval(owner), itertools.count(1)
inner = getattr(owner, name)
setattr(owner, name, lambda *a: os.kill(os.getpid(), 9) if next(calls) == int(count) else inner(*a))
auditor.cli.main(arguments)
"""


def start(*arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)


@pytest.fixture(scope="module")
def clean(tmp_path_factory, table):
    """A small audit that ran without trouble: its folder and its results."""
    path = tmp_path_factory.mktemp("clean")
    config = toy.write_folder(path, table.head(700))
    config.write_text(config.read_text().replace("0.17", "0.01"))
    return path, auditor.audit(config)


@pytest.fixture
def warm(clean, tmp_path):
    return shutil.copytree(clean[0], tmp_path / "audit") / "biased.toml"


@pytest.fixture
def cold(warm):
    shutil.rmtree(warm.parent / "models")
    return warm


def same(first, second):
    return first.tests == second.tests and first.provenance.hashes == second.provenance.hashes


def counted(monkeypatch, owner, name, stop_at=None):
    calls, inner = [], getattr(owner, name)

    def counting(*arguments):
        calls.append(None)
        if len(calls) == stop_at:
            raise KeyboardInterrupt
        return inner(*arguments)

    monkeypatch.setattr(owner, name, counting)
    return calls


def test_a_killed_audit_goes_on_to_the_same_result(cold, clean, monkeypatch):
    out = cold.parent / "out"
    # 30 steps for each probe and 18 for the generator, then two batches of edits.
    for place in (
        ("auditor.training.Muon", "step", 70),
        ("auditor.counterfactual.editing._Job", "render", 2),
    ):
        run = start("-c", KILLED, *place, "audit", cold, "--out", out)
        log = run.communicate()[1]
        assert run.returncode == -signal.SIGKILL
    assert "Fitting the generator: going on from step 9 of" in log
    assert not (out / "results.json").exists()
    steps, batches = (
        counted(monkeypatch, training.Muon, "step"),
        counted(monkeypatch, editing._Job, "render"),
    )
    assert same(auditor.audit(cold, out), clean[1])
    assert (len(steps), len(batches)) == (0, 1)
    assert sorted(path.name for path in out.iterdir()) == [
        "report.html",
        "report.junit.xml",
        "report.md",
        "report.pdf",
        "results.json",
    ]


def test_ctrl_c_and_a_damaged_checkpoint_give_the_same_result(cold, clean, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_APART", 0)
    counted(monkeypatch, training.Muon, "step", stop_at=40)
    with pytest.raises(KeyboardInterrupt):
        auditor.audit(cold)
    (checkpoint,) = cold.parent.glob("models/*/unfinished-tuner/*")
    spoil(checkpoint)
    assert same(auditor.audit(cold), clean[1])


def spoil(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0x40
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("generator.safetensors", spoil),
        ("judge.safetensors", Path.unlink),
        ("edit-*/images.npy", spoil),
        ("edit-*/figures.safetensors", lambda path: path.write_bytes(b"")),
        ("manifest.json", lambda path: path.write_text("{")),
    ],
)
def test_a_damaged_store_is_rebuilt(warm, clean, file, damage):
    (path,) = warm.parent.glob(f"models/*/{file}")
    intact = path.read_bytes()
    damage(path)
    assert same(auditor.audit(warm), clean[1])
    assert path.read_bytes() == intact


def test_two_audits_share_a_store_at_once(cold, clean):
    outs = cold.parent / "first", cold.parent / "second"
    runs = [start("-m", "auditor", "audit", cold, "--out", out) for out in outs]
    logs = "".join(run.communicate()[1] for run in runs)
    assert "Traceback" not in logs
    assert len(list(cold.parent.glob("models/fit-*"))) == 1
    assert all(same(auditor.Results.load(out / "results.json"), clean[1]) for out in outs)


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: Image.new("L", (16, 16)).save(folder / "images/person-3.png"),
        lambda folder: rewrite(folder / "labels.csv", ",a,", ",b,"),
        lambda folder: rewrite(folder / "labels.csv", ",train,", ",test,"),
        lambda folder: rewrite(folder / "biased.toml", ', parents = ["label"]', ""),
        lambda folder: rewrite(folder / "biased.toml", "0.01", "0.02"),
        lambda folder: rewrite(folder / "biased.toml", "0.01", "0.01\nsize = 12"),
        lambda folder: rewrite(folder / "biased.toml", "[data]", "seed = 1\n[data]"),
    ],
)
def test_no_change_reuses_a_stale_fit(warm, change):
    def is_fitted():
        config = auditor.load_config(warm)
        return store.Store(
            warm.parent / "models", load_dataset(config), config, choose_device()
        ).folder.exists()

    assert is_fitted()
    change(warm.parent)
    assert not is_fitted()


def rewrite(path, old, new):
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize("missing", ["report", "edit-*", "judge.safetensors"])
def test_a_full_disk_leaves_the_earlier_audit_and_a_usable_store(warm, clean, missing):
    (out := warm.parent / "out").mkdir()
    (out / "results.json").write_text("earlier")
    for path in warm.parent.glob(f"models/*/{missing}"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(InputError, match="Make room"):
            auditor.audit(warm, out, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_text() for path in out.iterdir()] == ["earlier"]
    assert same(auditor.audit(warm), clean[1])


@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize("moves", range(5))
def test_output_is_swapped_whole_or_not_at_all(tmp_path, monkeypatch, moves, is_killed):
    out, names, rename, calls = (
        tmp_path / "out",
        ("first", "second"),
        Path.rename,
        itertools.count(),
    )
    out.mkdir()
    for name in names:
        (out / name).write_text("old")

    def failing(source, target):
        if next(calls) == moves:
            shutil.copytree(out, tmp_path / "killed")
            raise OSError(errno.ENOSPC, "No space left on device")
        return rename(source, target)

    def write():
        with output_folder(out, names, overwrite=True) as staged:
            for name in names:
                (staged / name).write_text("new")

    monkeypatch.setattr(Path, "rename", failing)
    with pytest.raises(InputError, match="No space"):
        write()
    if is_killed:
        out = tmp_path / "killed"
        with pytest.raises(InputError, match="--overwrite"):
            output_folder(out, names, overwrite=False).__enter__()
    assert [path.read_text() for path in out.iterdir()] == ["old", "old"]


def test_two_runs_cannot_write_to_one_folder(tmp_path):
    with output_folder(tmp_path, ["a"], overwrite=False) as staged:
        (staged / "a").write_text("first")
        with pytest.raises(InputError, match="Another run"):
            output_folder(tmp_path, ["a"], overwrite=True).__enter__()
    assert (tmp_path / "a").read_text() == "first"


def test_without_pango_the_user_is_told_first_and_gets_the_rest(
    warm, tmp_path, monkeypatch, capsys
):
    (tmp_path / "weasyprint.py").write_text("raise OSError('cannot load library pango')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "weasyprint", raising=False)
    auditor.audit(warm, tmp_path / "out")
    assert capsys.readouterr().err.startswith("Warning: There is no PDF, since Pango is missing")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "report.html",
        "report.junit.xml",
        "report.md",
        "results.json",
    ]


@pytest.mark.parametrize("sample", sorted(RELEASED.glob("*.json")), ids=lambda x: x.name)
def test_released_results_open_whole(sample):
    kind = getattr(results, sample.name.partition("-")[0].title())
    stored = json.loads(sample.read_text(encoding="utf-8"))
    assert kind.load(sample).model_dump(mode="json", exclude_unset=True) == stored


@pytest.mark.parametrize("sample", sorted(RELEASED.glob("concepts-*.zip")), ids=lambda x: x.name)
def test_released_concepts_open_whole(sample, tmp_path):
    file = Path(zipfile.ZipFile(sample).extract("concepts.safetensors", tmp_path))
    head, stored = ConceptHead.load(file), load_file(file)
    assert head.names[0] == "hidden: b"
    assert all(each.equal(stored[key]) for key, each in head.state_dict().items())


@pytest.mark.parametrize("sample", sorted(RELEASED.glob("store-*.zip")), ids=lambda x: x.name)
def test_a_released_config_and_store_open_whole(sample, tmp_path, monkeypatch):
    zipfile.ZipFile(sample).extractall(tmp_path)
    monkeypatch.setenv("AUDITOR_PRECISION", "float32")
    monkeypatch.setattr(store, "fit_part", pytest.fail)
    with (tmp_path / "biased.toml").open("a") as config:
        config.write("[diagnostics]\nenabled = false\n")  # they need edits of their own
    batches = counted(monkeypatch, editing._Job, "render")
    results, then = (
        auditor.audit(tmp_path / "biased.toml"),
        auditor.Results.load(RELEASED / "results-1.json"),
    )
    assert not batches
    assert results.tests[0].generator_bias.estimate == then.tests[0].generator_bias.estimate

    (file,) = tmp_path.glob("models/*/edit-*/images.npy")
    stored = np.load(file).astype(int)
    file.unlink()
    monkeypatch.setattr(strength, "MILD", 0)  # as they were made
    auditor.audit(tmp_path / "biased.toml")
    assert np.abs(np.load(file) - stored).max() <= 1


def test_a_later_format_is_refused_and_left_alone(warm, tmp_path):
    (manifest,) = warm.parent.glob("models/*/manifest.json")
    rewrite(manifest, '"format": 2', '"format": 99')
    with pytest.raises(InputError, match="format 99, from a later release"):
        auditor.audit(warm)
    assert "99" in manifest.read_text()
    later = shutil.copy(RELEASED / "results-1.json", tmp_path / "results.json")
    rewrite(later, '"format": 1', '"format": 99')
    with pytest.raises(InputError, match="format 99, from a later release"):
        auditor.Results.load(later)
