import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from werkzeug.test import Client

import auditor
from auditor.review.app import make_app

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
MARKUP = "<b>Why</b> & how?"


@pytest.fixture
def page():
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])
        yield browser.new_page()
        browser.close()


def sign(page, role, outcome, reason=""):
    page.get_by_label(role).check()
    page.get_by_label(outcome, exact=True).check()
    page.get_by_label("Reason").fill(reason)
    page.get_by_role("button", name="Sign").click()


def test_the_whole_review_in_a_browser(page, audits, signers):
    with (
        auditor.serve_review(audits, signer=signers["officer"]) as officer,
        auditor.serve_review(audits, signer=signers["controller"]) as controller,
    ):
        page.goto(officer)
        page.get_by_label("Before").select_option(label="first")
        page.get_by_label("After").select_option(label="second")
        page.get_by_role("button", name="Compare").click()
        expect(page.get_by_role("rowgroup").filter(has_text="marked")).to_contain_text("pass")

        page.get_by_role("link", name="All audits").click()
        page.get_by_role("link", name="first").click()
        page.get_by_role("link", name="Read the report").click()
        expect(page.get_by_role("heading", name="What to do next")).to_be_visible()
        page.go_back()
        page.get_by_role("link", name="See the edits").click()
        pair = page.locator(".flip").first
        expect(pair.get_by_alt_text("Generated image")).to_be_hidden()
        pair.click()
        expect(pair.get_by_alt_text("Generated image")).to_be_visible()
        page.get_by_label("Flip all").check()
        expect(pair.get_by_alt_text("Real image")).to_be_visible()
        page.get_by_role("link", name="This audit").click()

        page.get_by_label("About").select_option(label="marked")
        page.get_by_label("Comment", exact=True).fill(MARKUP)
        page.get_by_role("button", name="Add the comment").click()
        expect(page.get_by_text(MARKUP)).to_be_visible()

        # The controller opens the audit before the advice is there.
        other = page.context.browser.new_page()
        other.goto(controller)
        other.get_by_role("link", name="first").click()
        sign(page, "the data-protection officer", "not release")
        expect(page.get_by_text("Sign-off: awaiting a decision")).to_be_visible()
        sign(other, "the controller", "release", "It is masked in use.")
        expect(other.get_by_role("alert")).to_contain_text("changed while you read it")
        expect(other.get_by_label("Reason")).to_have_value("It is masked in use.")
        sign(other, "the controller", "release")
        expect(other.get_by_role("alert")).to_contain_text("departs from the officer")
        sign(other, "the controller", "release", "It is masked in use.")
        expect(other.get_by_text("departing from the advice")).to_be_visible()
    assert auditor.verify(audits / "first").is_approved


def test_the_report_fits_a_phone_and_loads_nothing(page, audits):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto((audits / "first/report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert len(requests) == 1


def test_it_is_closed_to_other_users_and_other_sites(audits):
    app, secret = make_app(audits, None, [])
    client, here = Client(app), "http://127.0.0.1:8000"
    index = client.get(f"{secret}/", base_url=here)
    audit = next(
        x for x in index.text.split('"') if x.startswith(f"{secret}/") and len(x) > len(secret) + 10
    )
    form = {"name": "A reviewer", "text": "A remark"}
    assert "Set-Cookie" not in index.headers
    assert client.get("/", base_url=here).status_code == 404
    assert client.get(audit.replace(secret, "/wrong"), base_url=here).status_code == 404
    assert client.get(audit, base_url="http://other.example").status_code == 400
    statuses = [
        client.post(audit, base_url=here, data=form, headers={"Origin": origin}).status_code
        for origin in ("http://other.example", "null", here)
    ]
    assert statuses == [403, 403, 303]
    assert client.get(f"{audit}results.json", base_url=here).status_code == 404
    assert (
        "sandbox"
        in client.get(f"{audit}report.html", base_url=here).headers["Content-Security-Policy"]
    )


def test_a_damaged_audit_is_listed_with_its_problem(audits):
    (audits / "second/results.json").write_text("{}")
    app, secret = make_app(audits, None, [])
    assert "is damaged" in Client(app).get(f"{secret}/").text
