"""Two processes under torchrun, on this machine."""

import os
import socket
import subprocess
import sys

import pytest
import torch
import toy
from safetensors.torch import load_file, save_file

import auditor
from auditor.results import Retraining

DESCENT = """
import sys, torch, auditor, weakref
from contextlib import nullcontext
from auditor import team
from auditor.device import Device
from auditor.training import train

def gather(shares, own, group=None, gather=torch.distributed.all_gather_object):
    groups.add(group or torch.distributed.group.WORLD)
    gather(shares, own, group)

groups, torch.distributed.all_gather_object = weakref.WeakSet(), gather

def fails(item):
    if item == 3:
        raise auditor.InputError("bad item")

torch.manual_seed(0)
network, rows, seen = torch.nn.Linear(3, 2).double(), torch.randn(9, 3).double(), []
network.register_forward_hook(lambda _, inputs, __: seen.append(len(inputs[0])))
with auditor.together() if sys.argv[2] == "shared" else nullcontext():
    def loss():  # its rows depend on each other
        return team.across(lambda part: network(rows[part]), 9).softmax(0)[:5].square().sum()
    train(network, loss, steps=5, device=Device("cpu", False), title="")
    try:
        team.each(fails, range(6))
    except auditor.InputError as error:
        found = team.each(lambda _: (seen[0], str(error)), range(team.size()))
    team.by_leader(torch.save)((network.weight, found), sys.argv[1])
assert not groups, "a group that has worked is still alive, and its threads may abort the exit"
"""


def launch(*arguments, processes=2):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--nproc-per-node={processes} --master-addr=127.0.0.1 --master-port={port}"
    launcher = ["-m", "torch.distributed.run", *options.split()] if processes > 1 else []
    environment = {"PYTHONPATH": os.pathsep.join(sys.path), "AUDITOR_DEVICE": "cpu"}
    environment |= {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}  # the loopback
    environment |= {"OMP_NUM_THREADS": "1"}  # as torchrun sets it, so that sums round alike
    return subprocess.run(
        [sys.executable, *launcher, *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )


def test_a_shared_batch_trains_as_a_whole_one_and_an_error_reaches_everyone(tmp_path):
    (tmp_path / "descent.py").write_text(DESCENT)
    for name, processes in (("alone", 1), ("shared", 2)):
        run = launch(tmp_path / "descent.py", tmp_path / name, name, processes=processes)
        assert run.returncode == 0, run.stderr
    (alone, _), (shared, found) = (torch.load(tmp_path / name) for name in ("alone", "shared"))
    assert shared.allclose(alone, atol=1e-6)
    assert found == [(4, "bad item"), (5, "bad item")]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, table):
    """A config whose store two processes have fitted."""
    folder = tmp_path_factory.mktemp("team")
    config = toy.write_folder(folder, table)
    save_file(toy.trained().state_dict(), folder / "original.safetensors")
    text = config.read_text().replace(
        '"toy:biased"', '"toy:learner"\nweights = "original.safetensors"'
    )
    text = text.replace("enabled = false", "rows = 40").replace("0.17", "0.05")
    config.write_text(text + "[retrain]\npenalty = 1\neffort = 0.1\nbudget = 0.2\nrows = 300\n")
    run = launch("-m", "auditor", "fit", config)
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("The fit is in") == 1
    return config


def test_two_processes_give_the_figures_of_one(fitted, tmp_path):
    launch("-m", "auditor", "audit", fitted, "--out", tmp_path / "alone", processes=1)
    alone = auditor.Results.load(tmp_path / "alone" / "results.json")
    for file in fitted.parent.glob("models/*/edit-*/*"):
        file.unlink()
    run = launch("-m", "auditor", "audit", fitted, "--out", tmp_path)
    assert run.stdout.count("Verdict: fail") == 1, run.stderr
    assert run.returncode == 1
    shared = auditor.Results.load(tmp_path / "results.json")
    assert shared.provenance.hashes == alone.provenance.hashes
    assert shared.tests == alone.tests
    assert shared.controls == alone.controls
    assert shared.diagnostics.effects == alone.diagnostics.effects


def test_two_processes_retrain_one_model(fitted, tmp_path):
    run = launch("-m", "auditor", "retrain", fitted, "--out", tmp_path)
    assert run.returncode == 0, run.stderr
    (test,) = Retraining.load(tmp_path / "retraining.json").comparison.tests
    assert test.after.bias.estimate < 0.5 * test.before.bias.estimate
    assert load_file(tmp_path / "model.safetensors").keys() == toy.learner().state_dict().keys()
    assert not list(fitted.parent.glob("models/*/unfinished-*"))
