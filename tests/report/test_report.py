import json
import re
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
import toy
from click.testing import CliRunner
from pypdf import PdfReader

import auditor
from auditor.cli.commands import commands
from auditor.report.pages import render
from auditor.results import Node

NAME = '<img src="file:///etc/hostname"> & {{ 7*7 }} | [a](b)'
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def written(run, tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    config = toy.make_config(
        {"name": NAME, "set": {"mark": "yes"}},
        {"name": "none", "shift": {"tone": 0}},
        {
            "name": "narrow",
            "set": {"mark": "yes"},
            "where": {"tone": {"min": 0.45}},
            "accepted": "rare",
        },
        declarations={"purpose": "Triage <of> referrals", "declared_by": "The controller"},
        diagnostics={"rows": 300},
    )
    return run(toy.Net(1.0), config=config, out=out, pictures=True), out


@pytest.fixture(scope="module")
def pdf(written):
    return PdfReader(written[1] / "report.pdf")


def text_of(page):
    return " ".join(page.extract_text().split())


def test_results_open_as_they_were_saved_and_fit_the_published_schema(written):
    results, out = written
    schema = json.loads((ROOT / "docs/results.schema.json").read_text())
    assert auditor.Results.load(out / "results.json") == results
    assert schema == json.loads(CliRunner().invoke(commands, "schema").output)
    for path in (out / "results.json", ROOT / "tests/released/results-1.json"):
        jsonschema.validate(json.loads(path.read_text(encoding="utf-8")), schema)


def test_the_first_page_gives_the_verdict_each_finding_and_what_to_do(written, pdf):
    test, page = written[0].tests[0], text_of(pdf.pages[0])
    assert "Fail." in page
    assert f"{test.bias.estimate:+.3f}" in page
    assert f"Adding mark turned {100 * test.up.estimate:.0f} in 100 decisions to “yes”." in page
    assert "Hold the release" in page


def test_the_pdf_is_archival_with_contents_bookmarks_and_no_bitmap(pdf):
    marks = {
        x.title: pdf.get_destination_page_number(x) + 1
        for x in pdf.outline[1]
        if isinstance(x, dict)
    }
    assert re.search(rf"Provenance ?\.+ ?{marks['11 Provenance']}", text_of(pdf.pages[1]))
    assert f"2 / {len(pdf.pages)}" in text_of(pdf.pages[1])
    assert b'pdfaid:part="3"' in pdf.root_object["/Metadata"].get_data()
    assert "/OutputIntents" in pdf.root_object
    assert not any(page.images for page in pdf.pages)


def test_each_legal_statement_is_measured_declared_or_not_provided(pdf):
    text = " ".join(map(text_of, pdf.pages))
    for words in (
        *("Art. 5", "Art. 9", "Art. 13–15", "Art. 22", "Art. 35", "Recital 71", "Art. 4a"),
        "(proposed, not law)",
        "measured Accuracy and errors by group",
        "declared Triage <of> referrals",
        "not provided Lawful basis",
        "not provided Bias before and after retraining",
    ):
        assert words in text


@pytest.mark.parametrize("name", ["report.html", "pictures.html"])
def test_users_text_stays_text_and_nothing_is_loaded(written, name):
    page = (written[1] / name).read_text(encoding="utf-8")
    assert "&lt;img src=&#34;file:///etc/hostname&#34;&gt; &amp; {{ 7*7 }}" in page
    assert all(source.startswith("data:") for source in re.findall(r'src="([^"]*)', page))


def test_ci_gets_junit_and_markdown_in_which_text_stays_text(written):
    _, out = written
    (suite,) = ElementTree.parse(out / "report.junit.xml").getroot()
    assert [(case.get("name"), case[0].tag) for case in suite] == [
        (NAME, "failure"),
        ("none", "error"),
        ("narrow", "skipped"),
    ]
    assert r"\& {{ 7\*7 }} \| \[a\](b) | fail |" in (out / "report.md").read_text(encoding="utf-8")


def test_only_the_annex_has_pictures_and_a_handful_of_people_get_no_figure(written):
    results, out = written
    assert "<img" not in (out / "report.html").read_text(encoding="utf-8")
    assert len(PdfReader(out / "pictures.pdf").pages[0].images) > 8
    assert 0 < results.tests[2].n < 10
    assert results.tests[2].bias.reason == "under ten subjects"


def test_no_file_name_reaches_the_output(folder, tmp_path):
    config = toy.write_config(folder)
    auditor.audit(config, tmp_path)
    assert not any(b"person-" in path.read_bytes() for path in tmp_path.iterdir())


def test_the_report_claims_no_more_than_it_measured(written):
    page = (written[1] / "report.html").read_text(encoding="utf-8")
    assert not re.search(r"\b(fair|unbiased|compliant|certified)\b", page, re.IGNORECASE)


def test_released_results_still_make_a_report(tmp_path):
    (tmp_path / "results.json").write_bytes((ROOT / "tests/released/results-1.json").read_bytes())
    assert "had no diagnostics" in auditor.render_report(tmp_path).read_text(encoding="utf-8")


def crowded(results):
    """The results, blown up to 40 attributes and 30 tests with awkward names."""
    words = [
        "a_very_long_name_without_any_break_" * 3,
        "肌の色の明るさと撮影した診療所",
        "لون البشرة",
        "Οδός with several plain words",
    ]
    names = [f"{words[n % 4]} {n}" for n in range(40)]

    def each(item, key, chosen=names):
        return tuple(item.model_copy(update={key: name}) for name in chosen)

    def changed(item, **values):
        return item.model_copy(update=values)

    found = results.diagnostics
    parents = [tuple(names[x] for x in {n // 5, n // 9} if x < n) for n in range(40)]
    graph = [Node(name=x, kind="binary", parents=y) for x, y in zip(names, parents, strict=True)]
    lane = changed(found.generator.matrix[0], moved=dict.fromkeys(names, 0.12))
    return changed(
        results,
        tests=each(
            changed(results.tests[0], change=f"set {names[0]} to {names[1]}"), "name", names[:30]
        ),
        judge=each(results.judge[0], "attribute"),
        data=changed(results.data, graph=graph),
        model=changed(results.model, name=names[0]),
        group_metrics=tuple(changed(results.group_metrics[0], group={x: x}) for x in names),
        diagnostics=changed(
            found,
            effects=changed(
                found.effects, attributes=each(found.effects.attributes[0], "attribute")
            ),
            ace=changed(found.ace, curves=each(found.ace.curves[-1], "attribute", names[:4])),
            features=changed(
                found.features, attributes=each(found.features.attributes[0], "attribute")
            ),
            generator=changed(found.generator, matrix=each(lane, "edited")),
            attention=changed(
                found.attention,
                groups=each(found.attention.groups[0], "attribute"),
                tests=each(found.attention.tests[0], "test", names[:30]),
            ),
        ),
    )


def test_nothing_is_clipped_with_40_attributes_30_tests_and_long_names(written):
    import weasyprint

    results = crowded(written[0])
    page = render("report", results=results, annex=False, results_hash="0" * 64)

    def texts(box):
        if hasattr(box, "text"):
            yield box
        for child in getattr(box, "children", ()):
            yield from texts(child)

    pages = weasyprint.HTML(string=page).render().pages
    boxes = [(sheet, box) for sheet in pages for box in texts(sheet._page_box)]
    assert len(boxes) > 3000
    outside = [
        box.text
        for sheet, box in boxes
        if box.position_x + box.width > sheet.width - 55
        or box.position_y + box.height > sheet.height
    ]
    assert outside == []
