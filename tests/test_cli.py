import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import toy
from PIL import Image

import auditor.pipeline.auditing
from auditor.cli import main


def status(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(each) for each in arguments])
    return stop.value.code


@pytest.mark.parametrize(
    ("model", "change", "verdict", "expected"),
    [
        ("biased", 'mark = "yes"', "fail", 1),
        ("unbiased", "mark = true", "pass", 0),
        ("cancelling", 'hidden = "a"', "inconclusive", 3),
    ],
)
def test_exit_status_follows_the_verdict(
    folder, tmp_path, capsys, model, change, verdict, expected
):
    assert status("audit", toy.write_config(folder, model, change), "--out", tmp_path) == expected
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "report.html",
        "report.junit.xml",
        "report.md",
        "report.pdf",
        "results.json",
    ]
    results = json.loads((tmp_path / "results.json").read_text(), parse_constant=pytest.fail)
    assert (results["format"], results["verdict"]) == (1, verdict)
    assert f"Verdict: {verdict}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("fault", "expected"),
    [(RuntimeError, 4), (EOFError, 4), (SystemExit(0), 4), (KeyboardInterrupt, 130)],
)
def test_a_crash_is_no_verdict_and_loses_nothing(folder, tmp_path, monkeypatch, fault, expected):
    def crash(*arguments, **options):
        raise fault

    (tmp_path / "results.json").write_text("earlier")
    monkeypatch.setattr(auditor.pipeline.auditing, "write_report", crash)
    assert status("audit", toy.write_config(folder), "--out", tmp_path, "--overwrite") == expected
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_bad_input_stops_before_any_fit(tmp_path, table, capsys):
    config = toy.write_folder(tmp_path, table.head(100))
    toy.write_config(tmp_path, change='mark = "yse"')
    assert status("audit", config, "--out", tmp_path / "out") == 2
    assert "no level 'yse'. Did you mean 'yes'?" in capsys.readouterr().err
    assert not (tmp_path / "models").exists()
    assert not (tmp_path / "out").exists()
    assert status("audit", config) == 2


def test_earlier_output_needs_overwrite(folder, tmp_path, capsys):
    for name in ("results.json", "pictures.html", "notes.txt"):
        (tmp_path / name).write_text("earlier")
    call = "audit", toy.write_config(folder), "--out", tmp_path
    assert status(*call) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert status(*call, "--overwrite") == 1
    assert (tmp_path / "notes.txt").read_text() == "earlier"
    assert not (tmp_path / "pictures.html").exists()


def test_generate_exports_a_data_set(folder, table, tmp_path):
    assert status("generate", toy.write_config(folder), "--test", "marked", "--out", tmp_path) == 0
    labels = pd.read_csv(tmp_path / "labels.csv")
    wanted = table[(table.split == "test") & (table.mark == "no")].assign(mark="yes")
    pd.testing.assert_frame_equal(labels.drop(columns="file"), wanted.reset_index(drop=True))
    images = np.stack([np.asarray(Image.open(tmp_path / "images" / file)) for file in labels.file])
    assert np.abs(images - toy.pixels(wanted)[:, 0].numpy().astype(int)).mean() < 2


def test_generate_never_replaces_the_input(folder, capsys):
    assert (
        status(
            "generate", toy.write_config(folder), "--test", "marked", "--out", folder, "--overwrite"
        )
        == 2
    )
    assert "not this command's output" in capsys.readouterr().err


def test_help_needs_no_torch():
    code = "import sys, auditor.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_log_that_is_not_unicode_still_gets_the_verdict(folder, tmp_path, monkeypatch):
    config = toy.write_config(folder, change='mark = "no"')
    config.write_text(config.read_text().replace("marked", "标记"), encoding="utf-8")
    log = io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True)
    monkeypatch.setattr(sys, "stdout", log)
    assert status("audit", config, "--out", tmp_path) == 1
    assert b"The bias is -0." in log.buffer.getvalue()


def test_a_cut_off_image_is_refused_though_the_pdf_library_would_allow_it(tmp_path, table, capsys):
    config, image = toy.write_folder(tmp_path, table.head(100)), tmp_path / "images/person-1.png"
    image.write_bytes(image.read_bytes()[:80])
    assert status("audit", config, "--out", tmp_path / "out") == 2
    assert "'person-1.png' is not a readable image" in capsys.readouterr().err
