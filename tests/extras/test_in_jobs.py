"""The further methods, as a user reaches them."""

import json

import numpy as np
import pytest
import toy
from click.testing import CliRunner
from PIL import Image
from safetensors.torch import save_file

import auditor
from auditor import InputError, load_config
from auditor.cli.commands import commands
from auditor.counterfactual.vae.generator import VaeGenerator
from auditor.data.dataset import load_dataset

TESTS = {"name": "marked", "set": {"mark": "yes"}}, {"name": "hidden", "set": {"hidden": "a"}}


@pytest.fixture(scope="module")
def audited(table, folder, tmp_path_factory):
    """The table has the box of the mark, and columns that the graph lacks."""
    out = tmp_path_factory.mktemp("extras")
    box = {"left": 1, "top": 1, "right": 4, "bottom": np.where(table.mark == "yes", 4, np.nan)}
    config = toy.make_config(*TESTS, diagnostics={"enabled": False, "rows": 60})
    config["data"]["box"], config["extras"] = list(box), {"concept_columns": "shoe"}
    options = {
        "table": table.assign(**box, shoe=table.index % 7, doctor=table.hidden),
        "images": toy.pixels(table),
    }
    options |= {"model": toy.Net(1.0), "cache": folder / "models"}
    extras = ["vae", "concepts", "stand-in", "canonical"]
    results = auditor.audit(config, out, extras=extras, pictures=True, **options)
    return results.extras, out, lambda: auditor.audit(config, extras=["vae"], **options)


def test_a_second_generator_confirms_the_bias_and_is_stored(audited, monkeypatch):
    opinion = audited[0].second_opinion
    assert [each.reading for each in opinion.tests] == ["agrees", "unreliable"]
    assert opinion.boxes > 400
    scores = {each.name: each for each in opinion.scores}
    assert scores["dci_informativeness"].value > scores["dci_informativeness"].shuffled + 0.2
    monkeypatch.setattr(VaeGenerator, "fit", pytest.fail)
    assert audited[2]().extras.second_opinion == opinion


def test_post_hoc_concepts_suggest_an_untested_cue_and_nothing_else(audited, run):
    found = audited[0].concepts
    assert not found.is_ante_hoc
    assert found.fidelity.estimate > 0.9
    assert {each.column for each in found.concepts} == {None, "mark", "tone", "hidden", "shoe"}
    assert found.suggested == ()
    assert run(toy.Net(1.0), TESTS[1], extras=["concepts"]).extras.concepts.suggested == ("mark",)


def test_the_stand_in_is_faithful_and_finds_the_direct_effect(audited, table):
    found = audited[0].stand_in
    rows = table[table.split == "test"]
    scores = [toy.Net(1.0)(toy.render(rows.assign(mark=x))).sigmoid().mean() for x in ("no", "yes")]
    totals = {each.attribute: each.total.estimate for each in found.paths}
    assert found.explained > 0.9
    assert totals == pytest.approx(
        {"mark": (scores[1] - scores[0]).item(), "tone": 0, "hidden": 0}, abs=0.03
    )


def test_canonical_maps_of_aligned_images_light_up_the_mark_where_it_is(audited):
    maps = {
        (x.attribute, x.value): np.array(x.mean)[:3, :3].max() for x in audited[0].canonical.groups
    }
    assert maps["mark", "yes"] > 1 + 5 * maps["mark", "no"]


def test_the_report_shows_each_method_and_only_the_annex_shows_people(audited):
    report, annex = ((audited[1] / f"{x}.html").read_text("utf-8") for x in ("report", "pictures"))
    for title in ("A second opinion", "Concepts, post-hoc", "without a generator", "common frame"):
        assert title in report
    assert "stopped with an error" not in report
    assert "<img" not in report
    assert "Most of the concept" in annex


def test_a_method_that_cannot_run_says_why_and_costs_no_verdict(run):
    results = run(lambda images: toy.biased()(images), extras=["concepts"])
    assert results.verdict == "fail"
    assert "out of sight" in results.extras.concepts.reason
    assert run(toy.biased()).extras is None


@pytest.fixture(scope="module")
def learner(folder):
    save_file(toy.trained().state_dict(), folder / "taught.safetensors")
    text = toy.write_config(folder, "learner").read_text().replace("enabled = false", "rows = 60")
    text = text.replace("[model]", '[model]\nweights = "taught.safetensors"')
    (folder / "taught.toml").write_text(text + "[retrain]\npenalty = 1\neffort = 0.2\nrows = 400\n")
    return folder / "taught.toml"


def test_retraining_adds_ante_hoc_concepts_which_then_explain_one_image(learner, tmp_path):
    record = auditor.retrain(learner, tmp_path / "new", extras=["concepts", "vae"])
    assert record.concepts.is_ante_hoc
    assert record.concepts.fidelity.estimate > 0.9
    assert record.joint.accuracy > 0.9
    before, after = (each.tests[0].counted.estimate for each in record.second_opinions)
    assert after < 0.3 * before
    assert "The cost of concepts" in (tmp_path / "new/report.html").read_text("utf-8")

    config = tmp_path / "new/audit.toml"
    config.write_text(config.read_text().replace("seed = 1", "seed = 0"))
    arguments = [
        config,
        "person-0.png",
        "--extra",
        "ensemble",
        "--cache",
        learner.parent / "models",
    ]
    command = [
        "explain",
        *map(str, arguments),
        "--extra",
        "concepts",
        "--out",
        str(tmp_path / "letter"),
    ]
    CliRunner().invoke(commands, command, catch_exceptions=False)
    told = json.loads((tmp_path / "letter/explanation.json").read_text("utf-8"))
    assert told["is_ante_hoc"]
    assert told["is_repeated"]
    assert {*told["deletion"]} == {
        "grad-cam++",
        "occlusion",
        "integrated gradients",
        "ensemble",
        "chance",
    }


def test_unsupervised_concepts_have_no_names_from_the_table(run):
    extras = {"use": "concepts", "supervised_concepts": False, "free_concepts": 3}
    found = run(toy.Net(1.0), config=toy.make_config(extras=extras)).extras.concepts
    assert [each.column for each in found.concepts] == [None] * 3
    assert found.fidelity.estimate > 0.9


@pytest.fixture
def candle(tmp_path):
    for row in range(90):
        Image.new("RGB", (32, 24), (row, 0, 0)).save(tmp_path / f"{row}.png")
        thing = {"color": ["red", "blue"][row % 2], "size": 2, "bounds": [[8, 3], [16, 12]]}
        factors = {"scene": "bridge", "lights": "left", "objects": {"Cube_0": thing}}
        (tmp_path / f"{row}.json").write_text(json.dumps(factors))
    data = {"images": tmp_path, "table": tmp_path, "image": "file"}
    return lambda *box: load_dataset(
        load_config({"data": data | {"box": box}, "attributes": {"color": {"kind": "binary"}}})
    )


def test_candle_is_read_with_its_boxes_turned_the_usual_way_up(candle):
    rows = candle("left", "top", "right", "bottom").audited
    assert rows.boxes[0].tolist() == [[0.25, 0.5], [0.5, 0.875]]
    assert ((rows.images[:, 0, 0, 0] % 2 == 0).numpy() == (rows.attributes.color == "red")).all()


def test_wrong_boxes_and_damaged_records_are_named(candle, tmp_path):
    with pytest.raises(InputError, match="not a width and a height"):
        candle("left", "top", "size", "size")
    (tmp_path / "7.json").write_text("{")
    with pytest.raises(InputError, match=r"7\.json needs"):
        candle("left", "top", "right", "bottom")
