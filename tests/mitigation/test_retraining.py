import copy
import shutil

import numpy as np
import pandas as pd
import pytest
import timm
import torch
import toy
from pypdf import PdfReader
from safetensors.torch import load_file, save_file

import auditor
from auditor import InputError, checkpoints, training
from auditor.classifier.loading import load_classifier
from auditor.config.writing import with_entries
from auditor.counterfactual.store import Store
from auditor.device import Device
from auditor.mitigation import lessons
from auditor.mitigation.search import is_one_sided
from auditor.mitigation.weights import independence_weights
from auditor.pipeline import retraining

pytestmark = pytest.mark.filterwarnings("ignore")

QUICK = {"effort": 0.1, "rows": 400}
CPU = Device("cpu", False)


@pytest.fixture(scope="module")
def config(folder):
    """A small network that has learnt to say yes to the mark."""
    save_file(toy.trained().state_dict(), folder / "original.safetensors")
    model = {"factory": "toy:learner", "weights": folder / "original.safetensors"}
    return with_entries(auditor.load_config(toy.write_config(folder)), model=model, retrain=QUICK)


@pytest.fixture(scope="module")
def retrained(config, tmp_path_factory):
    out, original = tmp_path_factory.mktemp("retrained"), config.model.weights.read_bytes()
    record = auditor.retrain(config, out)
    assert config.model.weights.read_bytes() == original
    return record, out


def true_bias(weights, table):
    network, rows = toy.learner().eval(), table.query("split == 'test' and mark == 'no'")
    network.load_state_dict(weights)
    before, after = (network(toy.render(x)).argmax(1) for x in (rows, rows.assign(mark="yes")))
    return (after - before).float().mean()


def test_the_true_bias_goes_and_the_model_is_a_replacement(retrained, config, table):
    record, out = retrained
    old, new = load_file(config.model.weights), load_file(out / "model.safetensors")
    assert true_bias(old, table) > 0.4
    assert abs(true_bias(new, table)) < 0.03
    assert {k: (x.shape, x.dtype) for k, x in old.items()} == {
        k: (x.shape, x.dtype) for k, x in new.items()
    }
    assert all(old[key].equal(new[key]) for key in old if "running" in key)
    assert record.tests == ("marked",)
    assert (
        record.comparison.overall[0].after.estimate > record.comparison.overall[0].before.estimate
    )
    assert [trial.penalty for trial in record.trials][:3] == [None, 0, 0.5]


def test_the_report_shows_before_after_the_baseline_and_the_trade_off(retrained):
    text = " ".join(page.extract_text() for page in PdfReader(retrained[1] / "report.pdf").pages)
    for words in ("What got worse", "worst group", "Reweighted", "chosen", "real images alone"):
        assert words in text


def test_its_config_audits_it_with_another_generator_and_trusts_the_first_less(
    retrained, config, tmp_path
):
    record, out = retrained
    successor = auditor.load_config(out / "audit.toml")
    assert (successor.seed, successor.generator.seed) == (0, 1)
    same = with_entries(successor, generator={"seed": 0})
    wary = auditor.audit(same, tmp_path, cache=config.folder / "models")
    naive = auditor.audit(with_entries(config, model={"weights": out / "model.safetensors"}))
    assert wary.mitigation == record
    assert wary.tests[0].bias == record.comparison.tests[0].after.bias
    assert np.ptp([wary.tests[0].bias.low, wary.tests[0].bias.high]) > 1.5 * np.ptp(
        [naive.tests[0].bias.low, naive.tests[0].bias.high]
    )
    assert "This model was retrained from" in (tmp_path / "report.html").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="record of another model"):
        auditor.audit(with_entries(config, model={"record": out / "retraining.json"}))


def test_an_interrupted_run_goes_on_to_the_same_model_and_meets_no_audited_row(
    retrained, config, tmp_path, monkeypatch
):
    step, calls, seen, kind = training.Muon.step, [], [], lessons.Lessons

    def counting(self):
        calls.append(None)
        if len(calls) == 150:
            raise KeyboardInterrupt
        step(self)

    monkeypatch.setattr(checkpoints, "SECONDS_APART", 0.3)
    monkeypatch.setattr(training.Muon, "step", counting)
    monkeypatch.setattr(lessons, "Lessons", lambda *parts: seen.append(parts[0]) or kind(*parts))
    with pytest.raises(KeyboardInterrupt):
        auditor.retrain(config, tmp_path)
    record = auditor.retrain(config, tmp_path)
    assert len(calls) <= record.steps * (len(record.trials) - 1) + 50
    assert (tmp_path / "model.safetensors").read_bytes() == (
        retrained[1] / "model.safetensors"
    ).read_bytes()
    assert {*pd.read_csv(config.data.table).split[seen[0].columns.index - 2]} == {"train"}


def test_without_a_label_the_originals_outputs_are_the_task_and_a_missed_budget_is_said(
    table, tmp_path
):
    entries = toy.make_config(data={"split": "split"}, retrain=QUICK | {"penalty": 30})
    entries["attributes"]["mark"]["parents"] = []
    oracle = toy.Oracle(lambda real, wanted: wanted.assign(label=table.label))
    module = toy.trained()
    state = copy.deepcopy(module.state_dict())
    data = {"table": table, "images": toy.pixels(table), "cache": tmp_path / "models"}
    record = auditor.retrain(entries, tmp_path / "out", model=module, generator=oracle, **data)
    assert (record.has_label, record.trials[0].accuracy, record.comparison) == (False, 1, None)
    assert record.trials[-1].bias < record.trials[0].bias / 3
    assert "No model was written" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert not (tmp_path / "out/model.safetensors").exists()
    assert all(state[key].equal(each) for key, each in module.state_dict().items())


def test_a_prior_shapes_an_effect_that_stays(config, tmp_path):
    entries = config.model_dump(exclude_unset=True, by_alias=True)
    entries["prior"] = [{"attribute": "mark", "shape": "curve", "curve": [["no", 0], ["yes", 1]]}]
    entries["retrain"] |= {"penalty": 1, "effort": 0.2}
    entries["diagnostics"] = {"rows": 100}
    record = auditor.retrain(entries, tmp_path, cache=config.folder / "models")
    (prior,) = auditor.Results.load(tmp_path / "after/results.json").diagnostics.priors.attributes
    assert record.tests == ()
    assert prior.points[-1].measured == pytest.approx(1, abs=0.3)
    assert prior.distance.estimate < record.comparison.priors[0].before.estimate / 4


def save_as(name, module, folder):
    example = (torch.rand(4, 1, 16, 16),)
    if name == "m.pt2":
        batch = ({0: torch.export.Dim("batch")},)
        torch.export.save(torch.export.export(module, example, dynamic_shapes=batch), folder / name)
    elif name == "m.pt":
        torch.jit.script(module).save(folder / name)
    else:
        torch.onnx.export(module, example, folder / name, verbose=False)
    entries = {"path": folder / name, "classes": ["no", "yes"], "positive": "yes"}
    return {"model": entries}


def with_model(config, model):
    return auditor.load_config(config.model_dump(exclude_unset=True, by_alias=True) | model)


@pytest.mark.parametrize(("name", "written"), [("m.pt2", "model.pt2"), ("m.pt", "model.pt")])
def test_a_program_comes_back_in_its_own_format(config, tmp_path, name, written):
    entries = with_entries(
        with_model(config, save_as(name, toy.trained(), tmp_path)), retrain={"penalty": 0.5}
    )
    record = auditor.retrain(entries, tmp_path / "out", cache=config.folder / "models")
    assert auditor.load_config(tmp_path / "out/audit.toml").model.path == tmp_path / "out" / written
    assert abs(record.comparison.tests[0].after.bias.estimate) < 0.05


def test_a_hub_folder_comes_back_as_one(tmp_path):
    timm.models._hub.save_for_hf(
        timm.create_model("test_resnet", num_classes=2), tmp_path / "m", safe_serialization=True
    )
    config = auditor.load_config(toy.make_config())
    first = load_classifier(with_entries(config, model={"path": tmp_path / "m"}), CPU, [])
    first.network.module.fc.bias.data += 1
    second = load_classifier(with_entries(config, model=first.network.saved_in(tmp_path)), CPU, [])
    images = toy.pixels(toy.make_table(2))
    assert second.outputs(images).allclose(first.outputs(images))
    assert second.digest != first.digest


def test_what_cannot_be_trained_is_refused_before_any_work(config, tmp_path, monkeypatch):
    monkeypatch.setattr(Store, "fit", pytest.fail)
    monkeypatch.setattr(retraining, "run_audit", pytest.fail)
    with pytest.raises(InputError, match=r"m\.onnx has no weights that can be trained"):
        auditor.retrain(
            with_model(config, save_as("m.onnx", toy.learner().eval(), tmp_path)), tmp_path / "a"
        )
    with pytest.raises(InputError, match="no test named 'makred'"):
        auditor.retrain(config, tmp_path / "b", tests=["makred"])
    shutil.copy(config.model.weights, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="is the original"):
        auditor.retrain(
            with_entries(config, model={"weights": tmp_path / "model.safetensors"}),
            tmp_path,
            overwrite=True,
        )


def test_the_weights_make_an_attribute_independent_of_the_label(table):
    labels, marks = (table.label == "yes").to_numpy(), table[["mark"]].astype("category")
    weights = independence_weights(marks, labels)
    shares = [np.average(labels, weights=weights * (table.mark == x)) for x in ("no", "yes")]
    assert shares == pytest.approx([labels.mean()] * 2, abs=0.005)


@pytest.mark.parametrize(("positives", "expected"), [(0, True), (2, True), (8, False), (90, True)])
def test_a_model_that_nearly_always_says_the_same_is_no_remedy(positives, expected):
    now, original, truth = (1 * (np.arange(100) < count) for count in (positives, 40, 10))
    assert is_one_sided(now, original, truth) == expected
