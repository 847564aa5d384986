"""The diagnostics beside the truth: direct and indirect effects, the causes named, and the maps.

TRUTH is the folder of the known-truth scorer, and CASES where its audits are or will be.
"""

import click
import pandas as pd
from known_truth import build_world, cases_argument, scores, truth_argument

import auditor

PARTS = ("total", "direct", "indirect", "remainder")


def true_effects(world, weights, path):
    """Over all audited rows, and not only the diagnostics' sample."""
    name = path.attribute
    start, end = (world.table({"set": {name: level}}) for level in (path.source, path.target))
    tables = start, end, start.assign(**{name: path.target}), end.assign(**{name: path.source})
    base, *means = (scores(weights, world.images(x)[world.audited]).mean() for x in tables)
    total, direct, indirect = (mean - base for mean in means)
    return dict(zip(PARTS, (total, direct, indirect, total - direct - indirect), strict=True))


@click.command(help=__doc__)
@truth_argument
@cases_argument
def main(truth, cases):
    rows = []
    for name in ("lesions", "portraits"):
        world = build_world(truth, cases, name)
        for model in ("fair", "mild", "strong", "opposed"):
            found = auditor.audit(cases / name / f"{model}.toml").diagnostics
            causes = [each.attribute for each in found.effects.attributes if each.is_cause]
            sizes = {x.attribute: round(x.size.estimate, 2) for x in found.effects.attributes}
            print(f"{name}-{model}: causes {causes}, mean absolute changes {sizes}")
            for each in found.attention.tests:
                shares = f"{each.before.estimate:.0%} to {each.after.estimate:.0%}"
                print(
                    f"  {each.test}: {shares} of the map, on {each.area:.0%} of the image",
                    "(drawn)" * each.is_drawn,
                )
            for path in found.mediation.paths:
                weights = cases / name / f"{name}-{model}.safetensors"
                for part, true in true_effects(world, weights, path).items():
                    case = {"model": f"{name}-{model}", "to": path.target, "part": part}
                    rows.append(
                        case | {"true": true} | getattr(path, part).model_dump(exclude={"reason"})
                    )
    table = pd.DataFrame(rows)
    errors = (table.estimate - table.true).abs()
    print(table.round(3).to_string(index=False))
    covered = table.true.between(table.low, table.high).mean()
    print(
        f"{len(table)} effects: mean error {errors.mean():.3f}, largest {errors.max():.3f}, "
        f"covered {covered:.0%}"
    )


if __name__ == "__main__":
    main()
