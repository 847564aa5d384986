from pathlib import Path

import numpy as np
import pytest
import torch
import toy
from torch import nn

import auditor
from auditor import InputError
from auditor.bias.flips import measure_flips
from auditor.bias.generator_error import Prior, generator_error
from auditor.bias.resampling import Resampler
from auditor.classifier.decisions import Decisions
from auditor.cli import main
from auditor.preflight.needs import ASSUMED_FLIPS, rows_for_a_pass

AWKWARD = 'a "b"\n# [c]'


class Bar(nn.Module):
    """Trained, as it were, on pixels from −1 to 1."""

    def forward(self, images):
        pixels = images / 2 + 0.5
        ratio = pixels[toy.BAR].mean((1, 2, 3)) / pixels[toy.PLAIN].mean((1, 2, 3))
        return 20 * (ratio[:, None] - 1.4)


@pytest.fixture
def arrived(tmp_path, table, monkeypatch):
    """A model and a folder, with no config."""
    rows = table.head(400).rename(columns={"label": "ill", "hidden": AWKWARD})
    band = np.where(rows.ill == "yes", "over 70", np.resize(["10-69", "0-9"], 400))
    toy.write_folder(tmp_path, table.head(400)).unlink()
    rows = rows.assign(
        patientID=rows.index // 5 * 2 + (rows.split == "test"), band=band, serial=rows.index
    )
    rows = rows.assign(photo=[f"person-{row}" for row in rows.index], note="seen")
    (tmp_path / "labels.csv").write_text("Export\n\n" + rows.to_csv(index=False, sep=";"))
    torch.export.save(torch.export.export(Bar(), (torch.rand(8, 1, 16, 16),)), tmp_path / "m.pt2")
    monkeypatch.chdir(tmp_path)
    return "init", "--images", "images", "--table", "labels.csv", "--model", "m.pt2"


def call(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    return stop.value.code, "".join(capsys.readouterr())


def test_init_writes_a_config_that_runs_and_says_what_it_guessed(arrived, tmp_path, capsys):
    status, said = call(capsys, *arrived, "--out", "configs/audit.toml")
    config = auditor.load_config("configs/audit.toml")
    data, model = config.data, config.model
    assert status == 0
    assert (data.image, data.label, data.subject, data.split) == (
        "photo",
        "ill",
        "patientID",
        "split",
    )
    assert (model.classes, model.positive, model.mean) == (("no", "yes"), ("yes",), (0.5,))
    kinds = {name: each.kind for name, each in config.attributes.items()}
    assert kinds == {"mark": "binary", "tone": "continuous", AWKWARD: "binary"}
    assert config.attributes["mark"].parents == ("ill",)
    for guess in (
        'label = "ill"',
        "mean = [0.5]",
        "band is left out",
        "must be new to the classifier",
    ):
        assert guess in said
    assert '["0-9", "10-69", "over 70"]' in (tmp_path / "configs/audit.toml").read_text()

    status, said = call(capsys, "check", "configs/audit.toml")
    assert status == 0
    for statement in (
        "240 rows to fit on and 160 to audit",
        "too few",
        "will take about",
        "must be new",
    ):
        assert statement in said
    assert "Warning" not in said
    assert not (tmp_path / "configs/models").exists()


def test_init_never_overwrites_unasked(arrived, tmp_path, capsys):
    (tmp_path / "audit.toml").write_text("mine")
    assert call(capsys, *arrived)[0] == 2
    assert (tmp_path / "audit.toml").read_text() == "mine"
    assert call(capsys, *arrived, "--overwrite")[0] == 0


def test_check_reports_all_problems_at_once(tmp_path, table):
    spoilt = table.head(100).astype({"tone": object})
    config = toy.write_folder(tmp_path, table.head(100))
    spoilt.loc[4, "tone"], spoilt.loc[5, "split"] = "dark", "holdout"
    spoilt.assign(file=[f"person-{row}" for row in range(100)]).to_csv(tmp_path / "labels.csv")
    (tmp_path / "images/person-1.png").unlink()
    (tmp_path / "images/person-2.png").write_text("no image")
    text = config.read_text().replace('mark = "yes"', 'mark = "yse"').replace("effort", "efort")
    config.write_text(text.replace('["no", "yes"]', '["no", "yes", "maybe"]'))
    with pytest.raises(InputError) as error:
        auditor.check(config)
    expected = ["efort", "dark", "yse", "person-1", "person-2", "holdout", "model.classes lists 3"]
    assert len(error.value.problems) == len(expected)
    assert all(word in each for word, each in zip(expected, error.value.problems, strict=True))


def test_check_warns_of_a_wrong_normalisation(table):
    data = {"table": table, "images": toy.pixels(table)}
    warnings = auditor.check(toy.make_config(), model=Bar(), **data).warnings
    assert "100% with mean = [0.5], std = [0.5]" in warnings[-1]


def test_check_counts_no_time_for_what_is_stored(folder, tmp_path):
    results = auditor.audit(toy.write_config(folder))
    warm, cold = (
        auditor.check(toy.write_config(folder), cache=cache)
        for cache in (folder / "models", tmp_path)
    )
    assert warm.seconds.fitting == warm.seconds.editing == 0 < cold.seconds.editing
    assert cold.tests[0].eligible == results.tests[0].n


@pytest.mark.parametrize("tolerance", [0.03, 0.05])
def test_the_rows_said_to_be_needed_mostly_give_a_pass(tolerance):
    count, rng, flips = (
        rows_for_a_pass(tolerance),
        np.random.default_rng(0),
        min(ASSUMED_FLIPS, tolerance),
    )
    error = generator_error(Prior.of(response=flips, round_trip=0.1), None)

    def pass_rate(count):
        resampler, passes = Resampler(np.arange(count)), []
        for _ in range(60):
            before = rng.integers(2, size=count)
            sides = (Decisions(x, x, x) for x in (before, before ^ (rng.random(count) < flips)))
            bias = measure_flips(*sides, np.ones(count, bool), resampler, error).bias
            passes.append(max(-bias.low, bias.high) < tolerance)
        return np.mean(passes)

    assert pass_rate(count) >= 0.75 > pass_rate(count // 4)


def test_init_takes_no_row_number_for_a_file_and_no_chance_match_for_the_label(arrived, table):
    rows = table.head(400).drop(columns="label").sample(frac=1, random_state=0)
    for path in Path("images").iterdir():
        path.rename(path.with_name(path.name.removeprefix("person-")))
    rows = rows.assign(no=range(400), file=[f"{row}.png" for row in rows.index], age=rows.index)
    rows.astype(str).replace({"age": {"7": "unknown"}}).assign(
        note=["a;b;c;d;e;f;g;h;i"] + [""] * 399
    ).drop(columns="mark").to_csv("labels.csv")
    started = auditor.init("images", "labels.csv", "m.pt2")
    data = auditor.load_config(started.path).data
    assert (data.image, data.label) == ("file", None)
    assert any("age is left out: it holds numbers, but 'unknown'" in x for x in started.guesses)
