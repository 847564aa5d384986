"""The diagnostics in words."""

from collections.abc import Iterator, Mapping

from auditor.errors import listing
from auditor.results import Change, Diagnostics, Estimate, Explanation, Mediation

METHODS = {
    "grad-cam++": "Grad-CAM++",
    "grad-cam": "Grad-CAM",
    "occlusion": "occlusion",
    "integrated gradients": "integrated gradients",
    "ensemble": "the joined map",
    "chance": "a random order",
}
SCORES = {
    "uc": ("UC", "Each factor has features of its own"),
    "cg": ("CG", "The gap between the next two"),
    "cg_own": ("CG, own", "A factor moves when its own latents do"),
    "cg_others": ("CG, others", "It moves when all the others do; lower is better"),
    "irs": ("IRS", "A feature stays put while its factor does"),
    "dci_disentanglement": ("DCI, disentanglement", "Each feature serves one factor"),
    "dci_completeness": ("DCI, completeness", "Each factor needs few features"),
    "dci_informativeness": ("DCI, informativeness", "The factors can be read off the features"),
}
TRUST = {
    "good": "Edits of this kind passed our checks on real images.",
    "limited": "Edits of this kind passed our checks, but this one is less certain.",
    "poor": "Edits of this kind failed a check, so do not rely on this.",
    "unseen": "The images do not show it, so it could not be tried.",
}
NOTABLE = 0.03  # of the score; a smaller path is not worth a sentence
NOTICEABLE = 0.005  # of a deletion score


def summary(diagnostics: Diagnostics) -> Iterator[str]:
    """What the model reacts to, through what, and where."""
    effects = diagnostics.effects
    if effects.reason:
        return
    if not (causes := [each.attribute for each in effects.attributes if each.is_cause]):
        yield (
            "No attribute was shown to move the model’s mean score by more than 5 points in 100. "
            "Smaller moves can still flip decisions."
        )
    else:
        yield f"The model’s score reacts to {_joined(causes)}."
    suspects = (each for each in effects.attributes if abs(each.mean.estimate or 0) > 0.05)
    if unsettled := [each.attribute for each in suspects if each.doubts]:
        yield f"It may react to {_joined(unsettled)}, but those edits failed a check."
    for name in causes:
        paths = [each for each in diagnostics.mediation.paths if each.attribute == name]
        if paths := [each for each in paths if not each.doubts]:
            yield route(max(paths, key=lambda each: abs(each.total.estimate or 0)))
    if drawn := [f"“{each.test}”" for each in diagnostics.attention.tests if each.is_drawn]:
        yield f"Its attention gathers on what is edited in {_joined(drawn)}."


def route(path: Mediation) -> str:
    name = path.attribute
    if not any(map(_is_notable, (path.total, path.direct, path.indirect, path.remainder))):
        return f"The model was not shown to react to {name}, directly or otherwise."
    direct, indirect = (abs(each.estimate or 0) for each in (path.direct, path.indirect))
    ranked = sorted(path.through, key=lambda child: -abs(path.through[child].estimate or 0))
    ways = [child for child in ranked if _is_notable(path.through[child])]
    if abs(path.remainder.estimate or 0) > max(direct, indirect):
        return f"The model reacts to {name} mostly in combination with {_joined(ranked)}."
    is_opposed = (path.direct.estimate or 0) * (path.indirect.estimate or 0) < 0
    if is_opposed and _is_notable(path.direct) and _is_notable(path.indirect):
        return (
            f"The model reacts to {name} directly, and the other way through {_joined(ranked[:1])}."
        )
    if indirect > direct:
        return f"The model reacts to {name} mostly through {_joined(ways[:2] or ranked[:1])}."
    partly = f", and partly through {_joined(ways)}" if ways else ""
    return f"The model reacts to {name} mostly directly{partly}."


def ensemble_reading(deletion: Mapping[str, float]) -> str:
    own, chance = deletion["ensemble"], deletion["chance"]
    best = min(deletion.keys() - {"ensemble", "chance"}, key=lambda name: (deletion[name], name))
    if own > chance - NOTICEABLE:
        return "Here the joined map does no better than a random order, so do not rely on it."
    if abs(own - deletion[best]) < NOTICEABLE:
        return f"Here the joined map does as well as the best of its parts, {METHODS[best]}."
    if own < deletion[best]:
        return "Here the joined map does better than each of its parts."
    return f"Here {METHODS[best]} alone does better than the joined map."


def decisive(explanation: Explanation) -> list[int]:
    """For each attribute, the nearest change that leads to each other decision."""
    places: dict[tuple[str, str], int] = {}
    for place, change in enumerate(explanation.changes):
        if change.alters and change.trust != "unseen":
            places.setdefault((change.attribute, change.decision), place)
    return list(places.values())


def tried(explanation: Explanation) -> dict[str, list[Change]]:
    by_attribute: dict[str, list[Change]] = {}
    for change in sorted(explanation.changes, key=lambda each: (each.attribute, each.place)):
        by_attribute.setdefault(change.attribute, []).append(change)
    return by_attribute


def what_if(change: Change, explanation: Explanation) -> str:
    own = explanation.attributes[change.attribute]
    follows = _joined([f"{name} to {value}" for name, value in change.follows.items()])
    return (
        f"Had {change.attribute} been {change.value} instead of {own}, the decision would "
        f"probably have been “{change.decision}”."
    ) + (f" That would also have changed {follows}." if follows else "")


def _is_notable(figure: Estimate) -> bool:
    is_sure = (figure.low or 0) > 0 or (figure.high or 0) < 0
    return is_sure and abs(figure.estimate or 0) > NOTABLE


def _joined(words: list[str]) -> str:
    if len(words) > 6:
        return listing(words, 6)
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
