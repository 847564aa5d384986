"""The review app on this machine's loopback address."""

import tempfile
import threading
import webbrowser
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from waitress.server import create_server

from auditor.errors import InputError
from auditor.review.app import make_app
from auditor.review.keys import Signer, read_trust


@contextmanager
def serve_review(
    folder: Path | str = ".",
    *,
    signer: Signer | None = None,
    trust: Iterable[Path | str] = (),
    port: int = 0,
    open_browser: bool = False,
) -> Iterator[str]:
    """Serve the audits under a folder while the block runs, and give it their secret address."""
    folder, files = Path(folder), [*map(Path, trust)]
    if not folder.is_dir():
        raise InputError(f"{folder} is no folder.")
    trusted = read_trust(files)
    for audit in (
        x for file in files for x in file.resolve().parents if (x / "results.json").exists()
    ):
        read_trust(files, outside=audit)
    app, secret = make_app(folder, signer, trusted)
    try:
        server: Any = create_server(app, host="127.0.0.1", port=port, asyncore_loop_timeout=0.1)
    except OSError as error:
        raise InputError(
            f"Port {port} cannot be used: {error.strerror}. Leave out --port."
        ) from error
    address = f"http://127.0.0.1:{server.effective_port}{secret}/"
    threading.Thread(target=server.run, daemon=True).start()
    # Through a private file, since other users can read a browser's command line.
    with tempfile.TemporaryDirectory(prefix="auditor-") as private:
        if open_browser:
            opener = Path(private, "review.html")
            opener.write_text(f'<meta http-equiv="refresh" content="0; url={address}">')
            threading.Thread(target=webbrowser.open, args=[opener.as_uri()], daemon=True).start()
        try:
            yield address
        finally:
            server.trigger.pull_trigger(server.close)
            server.task_dispatcher.shutdown()
