"""The diagnostics of whole audits, and one person's explanation."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import torch
import toy
from PIL import Image
from pypdf import PdfReader

import auditor
from auditor import InputError
from auditor.config.writing import with_entries
from auditor.counterfactual import store
from auditor.diagnostics import diagnose
from auditor.report import diagnosis

ON = {"diagnostics": {"rows": 300}}


@pytest.fixture(scope="module")
def audited(run, tmp_path_factory):
    out = tmp_path_factory.mktemp("diagnosed")
    return run(toy.Net(1.0), config=toy.make_config(**ON), out=out, pictures=True).diagnostics, out


def test_the_cue_is_named_as_the_cause_and_lights_up(audited):
    found, _ = audited
    effects = {each.attribute: each for each in found.effects.attributes}
    assert [name for name in effects if effects[name].is_cause] == ["mark"]
    assert next(iter(effects)) == "mark"
    assert "cannot read hidden" in effects["hidden"].doubts[0]
    (maps,) = found.attention.tests
    assert (found.attention.method, maps.is_drawn) == ("grad-cam++", True)
    assert maps.after.estimate > 2 * maps.area
    # This network keeps the mark in a channel of its own.
    assert [each.is_tangled for each in found.features.attributes] == [False] * 3


def test_a_model_that_ignores_the_cue_gets_neither(run, audited, monkeypatch):
    monkeypatch.setattr(store, "write_edits", pytest.fail)  # its renderings are all stored
    found = run(toy.Net(0.0), config=toy.make_config(**ON)).diagnostics
    assert not any(each.is_cause for each in found.effects.attributes)
    assert not found.attention.tests[0].is_drawn


def test_the_generators_edits_stay_in_their_lanes(audited):
    lanes = audited[0].generator
    for lane in lanes.matrix:
        assert lane.moved == pytest.approx(
            {x: 1.0 * (x == lane.edited) for x in lane.moved}, abs=0.2
        )
    own = next(each for each in lanes.scores if each.name == "cg_own")
    assert own.value > 0.5 > 0.1 > own.shuffled


def test_each_is_in_the_report_and_single_images_only_in_the_annex(audited):
    _, out = audited
    text = " ".join(page.extract_text() for page in PdfReader(out / "report.pdf").pages)
    for words in ("Which attributes move", "causal effect (ACE)", "Grad-CAM++", "IRS", "its lane"):
        assert words in text
    assert "Not measured: no attribute has a descendant" in text
    assert len(pd.read_csv(out / "pictures.csv")) == 300

    def longest(value):
        inner = list(value.values()) if isinstance(value, dict) else value
        return max([len(inner), *map(longest, inner)]) if isinstance(inner, list) else 0

    assert longest(json.loads((out / "results.json").read_text())) < 50


def test_curves_paths_and_priors_match_a_known_model(table, tmp_path):
    """The clinic has no look of its own; it only brings the mark and a darker tone."""
    rng = np.random.default_rng(0)
    south = (table.hidden == "b").to_numpy()
    marked = rng.random(len(table)) < 0.2 + 0.6 * south
    rows = table.assign(mark=np.where(marked, "yes", "no"), tone=table.tone + 0.1 * south)

    def model(images):
        plain = images[toy.PLAIN].mean((1, 2, 3))
        mark = images[toy.MARK].mean((1, 2, 3)) / plain > 1.4
        return (0.4 + 0.3 * mark - 0.3 * torch.log(plain / 0.3)).clamp(0.01, 0.99)

    config = toy.make_config(diagnostics={"rows": 720})
    config["attributes"]["mark"]["parents"] = config["attributes"]["tone"]["parents"] = ["hidden"]
    config["model"]["output"] = "probabilities"
    config["prior"] = [{"attribute": "tone", "shape": x} for x in ("increasing", "decreasing")]
    data = {"table": rows, "images": toy.pixels(rows), "cache": tmp_path}
    found = auditor.audit(config, model=model, generator=toy.Oracle(), **data).diagnostics

    (path,), (_, mark, curve) = found.mediation.paths, found.ace.curves
    assert mark.points[1].ace.estimate == pytest.approx(0.3, abs=0.01)
    parts = [x.estimate for x in (path.total, path.direct, path.indirect, path.remainder)]
    assert parts == pytest.approx([0.21, 0, 0.21, 0], abs=0.03)
    assert {k: x.estimate for k, x in path.through.items()} == pytest.approx(
        {"mark": 0.18, "tone": 0.03}, abs=0.03
    )
    assert next(x for x in found.effects.attributes if x.attribute == "hidden").is_cause
    assert diagnosis.route(path).startswith("The model reacts to hidden mostly through mark")
    places = np.array([point.place for point in curve.points])
    heights = [point.ace.estimate for point in curve.points]
    assert heights == pytest.approx(0.3 * (places - places.mean()), abs=0.01)
    assert curve.points[3].is_supported
    kept, broken = (each.distance.estimate for each in found.priors.attributes)
    assert (kept, broken) == pytest.approx(
        (0, found.priors.attributes[1].points[-1].measured), abs=0.01
    )
    assert found.attention.method == "occlusion"
    assert found.features.reason == "no layer of the model can be read"


def test_a_diagnostic_that_fails_says_why_and_costs_no_verdict(run, monkeypatch, tmp_path):
    monkeypatch.setattr(diagnose, "open_study", lambda *_: 1 / 0)
    results = run(toy.Net(1.0), config=toy.make_config(**ON), out=tmp_path)
    assert results.verdict == "fail"
    assert results.diagnostics.attention.tests
    assert (tmp_path / "report.html").read_text().count("error: ZeroDivisionError") == 4


@pytest.fixture(scope="module")
def explain(folder):
    config = auditor.load_config(toy.write_config(folder))
    config = with_entries(
        config, diagnostics={"rows": 100}, declarations={"contest": "Write to us"}
    )
    return lambda *arguments, **options: auditor.explain(
        config, *arguments, model=toy.Net(1.0), **options
    )


def test_one_person_learns_what_would_have_changed_their_decision(explain, table, tmp_path):
    row = table.query(
        "split == 'test' and label == 'no' and mark == 'yes' and abs(tone) < 0.1"
    ).index[0]
    found = explain(f"person-{row}", tmp_path)
    altering = [(x.attribute, x.value, x.decision, x.trust) for x in found.changes if x.alters]
    assert (found.decision, altering) == ("yes", [("mark", "no", "no", "good")])
    assert {x.trust for x in found.changes if x.attribute == "hidden"} == {"unseen"}
    page = (tmp_path / "explanation.html").read_text(encoding="utf-8")
    assert "Had mark been no instead of yes, the decision would probably have been “no”" in page
    assert "Write to us" in page
    assert len({*re.findall(r'src="([^"]+)', page)}) == 3  # the image, its map and its edit


def test_a_new_image_takes_its_attributes_from_the_caller(explain, folder, tmp_path):
    Image.open(folder / "images/person-0.png").point(lambda grey: grey + 1).save(
        tmp_path / "new.png"
    )
    with pytest.raises(InputError, match="--set hidden=VALUE, for hidden, mark, tone"):
        explain(tmp_path / "new.png")
    with pytest.raises(InputError, match="no level 'maybe'"):
        explain("person-0", attributes={"mark": "maybe"})
    found = explain(tmp_path / "new.png", attributes={"Hidden": "A", "mark": "true", "tone": "0,1"})
    assert found.attributes.items() >= {"hidden": "a", "mark": "yes", "tone": "0.1"}.items()
    assert found.sources["label"] == "estimated"
