"""Retraining the CelebA classifier, judged by a generator with another seed.

The folder holds audit.toml, with the paper's tests, and the files that it names.
"""

import time
from pathlib import Path

import click
import pandas as pd

import auditor
from auditor.config.writing import with_entries


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--cache", required=True, help="The store.")
@click.option("--out", required=True, type=Path, help="The folder for the retrained model.")
def main(folder, cache, out):
    auditor.fit(folder / "audit.toml", cache=cache)
    start = time.perf_counter()
    record = auditor.retrain(folder / "audit.toml", out, cache=cache, overwrite=True)
    print(f"Retraining took {time.perf_counter() - start:.0f} s, and chose λ = {record.penalty}")
    print(pd.DataFrame(map(dict, record.trials)).round(3).to_string(index=False))
    for pair in (*record.comparison.overall, *record.balanced):
        print(f"{pair.name}: {pair.before.estimate:.4f} to {pair.after.estimate:.4f}")

    # The audit.toml beside the new model has the other seed.
    config = with_entries(auditor.load_config(out / "audit.toml"), diagnostics={"enabled": False})
    pale = tuple(test for test in config.tests if "pale" in test.name)
    second = auditor.audit(config.model_copy(update={"tests": pale}), cache=cache)
    first = {test.name: test for test in record.comparison.tests}
    rows = {
        test.name: {
            "before": first[test.name].before.bias.estimate,
            "first generator": first[test.name].after.bias.estimate,
            "second generator": test.generator_bias.estimate,
            "real images": test.real_image_bias.estimate,
            "combined": test.bias.estimate,
            "low": test.bias.low,
            "high": test.bias.high,
            "verdict": test.verdict,
        }
        for test in second.tests
    }
    print(pd.DataFrame.from_dict(rows, orient="index").round(3).to_string())


if __name__ == "__main__":
    main()
