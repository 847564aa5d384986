"""Times the jobs on a CONFIG whose store is filled, as commands and as Python calls."""

import subprocess
import sys
import tempfile
from pathlib import Path

import click
from generator_race import timed

import auditor
from auditor.progress import console


@click.command(help=__doc__)
@click.argument("path", metavar="CONFIG", type=click.Path(exists=True))
@click.option("--cache", required=True, help="The store.")
def main(path, cache):
    config, console.quiet = auditor.load_config(path), True
    dataset = auditor.fit(config, cache=cache).dataset
    test, image = dataset.tests[0].name, dataset.table.text(config.data.image).iloc[0]
    with tempfile.TemporaryDirectory() as name:
        done, out = Path(name, "done"), Path(name, "out")
        auditor.audit(config, done, cache=cache)
        written = {"cache": cache, "out": out, "overwrite": True}
        jobs = [
            ("check", auditor.check, [path], {"cache": cache}),
            ("fit", auditor.fit, [path], {"cache": cache}),
            ("audit", auditor.audit, [path], written),
            ("explain", auditor.explain, [path, image], written),
            ("generate", auditor.generate, [path], written | {"test": test}),
            ("report", auditor.render_report, [done], {}),
            ("compare", auditor.compare, [done, done], {}),
        ]
        for job, call, arguments, options in jobs:
            flags = [f"--{key}" if x is True else f"--{key}={x}" for key, x in options.items()]
            command = [sys.executable, "-m", "auditor", job, *arguments, *flags]
            seconds, run = timed(subprocess.run, command, capture_output=True)
            assert run.returncode in (0, 1, 3), run.stderr
            called = timed(call, *arguments, **options)[0]
            print(f"{job}: {seconds:.1f} s, or {called:.1f} s in Python", flush=True)


if __name__ == "__main__":
    main()
