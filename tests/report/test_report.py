import re

import pytest
import toy
from pypdf import PdfReader

import auditor

NAME = '<img src="file:///etc/hostname"> & {{ 7*7 }}'


@pytest.fixture(scope="module")
def written(run, tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    tests = {"name": NAME, "set": {"mark": "yes"}}, {"name": "none", "shift": {"tone": 0}}
    return run(toy.biased(), *tests, out=out, pictures=True), out


def test_results_open_as_they_were_saved(written):
    results, out = written
    assert auditor.Results.load(out / "results.json") == results


def test_the_first_page_gives_the_verdict_and_the_figure(written):
    results, out = written
    page = PdfReader(out / "report.pdf").pages[0].extract_text()
    assert "Fail." in page
    assert f"{results.tests[0].bias.estimate:+.3f}" in page


@pytest.mark.parametrize("name", ["report.html", "pictures.html"])
def test_users_text_stays_text_and_nothing_is_loaded(written, name):
    page = (written[1] / name).read_text(encoding="utf-8")
    assert "&lt;img src=&#34;file:///etc/hostname&#34;&gt; &amp; {{ 7*7 }}" in page
    assert all(source.startswith("data:") for source in re.findall(r'src="([^"]*)', page))


def test_only_the_annex_has_pictures(written):
    _, out = written
    assert "<img" not in (out / "report.html").read_text(encoding="utf-8")
    assert len(PdfReader(out / "pictures.pdf").pages[0].images) > 8


def test_the_report_claims_no_more_than_it_measured(written):
    page = (written[1] / "report.html").read_text(encoding="utf-8")
    assert not re.search(r"\b(fair|unbiased|compliant|certified)\b", page, re.IGNORECASE)
