"""The review pages.

Every address starts with a secret, which keeps out other sites and other users of the machine. A
cookie would not: browsers send it to every port of a host.
"""

import os
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from flask import Flask, abort, redirect, request, send_file, url_for
from werkzeug import Response
from werkzeug.exceptions import NotFound
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from auditor.errors import InputError
from auditor.files import file_digest
from auditor.report.comparison import compare_results
from auditor.report.pages import render
from auditor.results import Annex, Results
from auditor.review.keys import Signer, Trusted
from auditor.review.records import add_comment, comments_in
from auditor.review.signing import sign, state_of
from auditor.review.verifying import Verification, verified

SERVED = ("report.html", "report.pdf", "pictures.html", "pictures.pdf")
POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'"
)


@dataclass(frozen=True)
class Listed:
    id: str
    path: str
    results: Results | None
    review: Verification | None
    problem: str | None = None


def make_app(
    root: Path, signer: Signer | None, trusted: Sequence[Trusted]
) -> tuple[DispatcherMiddleware, str]:
    """The WSGI application, and the secret path that it answers under."""
    app, root = Flask(__name__, static_folder=None), root.resolve()
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=2**20)
    folders: dict[str, Path] = {}

    def folder_of(name: str) -> Path:
        if name not in folders:
            folders.update(_audits_under(root))
        return folders.get(name) or abort(404)

    def page(template: str, **values: Any) -> str:
        return render(f"review/{template}", url_for=url_for, **values)

    def audit_page(name: str, problem: str | None = None) -> str:
        folder = folder_of(name)
        state, (comments, unreadable) = state_of(folder), comments_in(folder)
        return page(
            "audit",
            id=name,
            path=folder.relative_to(root).as_posix(),
            results=Results.load(folder / "results.json"),
            results_hash=file_digest(folder / "results.json"),
            files=[each for each in (*SERVED, "pictures.json") if (folder / each).is_file()],
            review=verified(folder, trusted),
            comments=comments,
            problems=[*filter(None, [problem]), *unreadable],
            signer=signer,
            state=state,
            typed=request.form,
        )

    @app.before_request
    def refuse_other_sites() -> None:
        if request.method == "POST" and request.origin not in (None, request.host_url.rstrip("/")):
            abort(403)

    @app.after_request
    def close(response: Response) -> Response:
        response.headers.setdefault("Content-Security-Policy", POLICY)
        response.headers.update({"Cache-Control": "no-store", "Referrer-Policy": "same-origin"})
        response.headers["X-Content-Type-Options"] = "nosniff"
        return response

    @app.errorhandler(InputError)
    def explain(error: InputError) -> tuple[str, int]:
        return page("problem", problem=str(error)), 400

    @app.get("/")
    def index() -> str:
        listed = [_listed(name, x, root, trusted) for name, x in _audits_under(root)]
        listed.sort(key=lambda x: x.results.provenance.created if x.results else "", reverse=True)
        return page("index", root=root.name, audits=listed)

    @app.get("/compare")
    def compare() -> str:
        sides = (folder_of(request.args.get(side, "")) for side in ("before", "after"))
        results = (Results.load(folder / "results.json") for folder in sides)
        return page("compare", comparison=compare_results(*results))

    @app.get("/<name>/")
    def audit(name: str) -> str:
        return audit_page(name)

    @app.post("/<name>/")
    def record(name: str) -> Response | tuple[str, int]:
        folder, form = folder_of(name), request.form
        try:
            if "role" in form and signer:
                choice: Any = form["role"], form.get("outcome")
                sign(folder, *choice, form["reason"], key=signer, seen=form["state"])  # type: ignore[misc]
            else:
                tests = [each.name for each in Results.load(folder / "results.json").tests]
                about = dict(enumerate(tests, 1)).get(form.get("test", 0, int))
                add_comment(folder, form["name"], form["text"], about)
        except InputError as error:
            return audit_page(name, str(error)), 400
        return redirect(
            url_for("audit", name=name, _anchor="sign-off" if "role" in form else "comments"), 303
        )

    @app.get("/<name>/edits")
    def edits(name: str) -> str:
        folder = folder_of(name)
        results, annex = Results.load(folder / "results.json"), Annex.load(folder / "pictures.json")
        return page("edits", id=name, results=results, annex=annex)

    @app.get("/<name>/<file>")
    def stored(name: str, file: str) -> Response:
        path = folder_of(name) / file
        if file not in SERVED or not path.is_file() or not path.resolve().is_relative_to(root):
            abort(404)
        response = send_file(path)
        # A stored page is somebody else's work, and gets no script and none of this site's rights.
        is_page = path.suffix == ".html"
        response.headers["Content-Security-Policy"] = (
            f"sandbox; {POLICY}" if is_page else "frame-ancestors 'none'"
        )
        return response

    secret = f"/{secrets.token_urlsafe(32)}"
    return DispatcherMiddleware(NotFound(), {secret: app}), secret


def _audits_under(root: Path) -> Iterator[tuple[str, Path]]:
    """Each under an id, so that no address holds a path."""
    for folder, children, files in os.walk(root):
        children[:] = sorted(x for x in children if not x.startswith((".", "fit-")))
        if "results.json" in files:
            yield sha256(os.fsencode(folder)).hexdigest()[:16], Path(folder)


def _listed(name: str, folder: Path, root: Path, trusted: Sequence[Trusted]) -> Listed:
    path = folder.relative_to(root.parent if folder == root else root).as_posix()
    try:
        return Listed(name, path, Results.load(folder / "results.json"), verified(folder, trusted))
    except InputError as error:
        return Listed(name, path, None, None, str(error))
