"""What each provision asks, and where this report has evidence for it. It is no legal advice."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from auditor.results import Results

DECLARATIONS = {
    "controller": "Controller",
    "purpose": "Purpose",
    "lawful_basis": "Lawful basis",
    "special_category_basis": "Basis for special-category data",
    "necessity": "Necessity and proportionality",
    "oversight": "Human oversight",
    "contest": "How a person is told, and contests a decision",
    "retention": "Retention",
    "risk_class": "Risk class and role under the AI Act",
    "data_origin": "Origin of the data",
    "tolerance_rationale": "Why these tolerances, and when they were set",
    "remaining_risk": "Remaining risk",
}
# Each with the section that holds it.
EVIDENCE = {
    "data": ("The rows and attributes used", "data"),
    "rule": ("The model’s inputs and decision rule", "data"),
    "tests": ("Whether each tested attribute changes decisions", "tests"),
    "thresholds": ("Results against stated tolerances", "tests"),
    "groups": ("Selection rates by group", "groups"),
    "accuracy": ("Accuracy and errors by group", "groups"),
    "drivers": ("What drives the decisions", "drivers"),
    "mitigation": ("Bias before and after retraining", "mitigation"),
    "method": ("The method and its uncertainty", "method"),
    "hashes": ("Hashes of the model, data and settings", "provenance"),
}
# What no audit of a population can show.
ELSEWHERE = {
    "individual": "One person’s explanation, which “auditor explain” writes",
    "signatures": "Signatures, which are kept beside this report",
    "security": "Security and monitoring in use",
    "filings": "Coverage, consultation and filings",
}
LAWS = {
    "GDPR": [
        (
            "Art. 5",
            "Principles of processing, and accountability for them",
            "data accuracy hashes controller purpose lawful_basis retention",
        ),
        (
            "Art. 9",
            "An exception for data such as ethnicity and health",
            "data special_category_basis",
        ),
        (
            "Art. 13–15",
            "Information on the logic and consequences of automated decisions",
            "rule drivers contest individual",
        ),
        (
            "Art. 22",
            "Grounds and safeguards for solely automated decisions",
            "tests lawful_basis oversight contest",
        ),
        (
            "Art. 35",
            "An impact assessment: description, necessity, risks and measures",
            "data tests mitigation necessity remaining_risk",
        ),
        (
            "Recital 71",
            "Sound statistics, few errors and no discriminatory effects",
            "method tests accuracy",
        ),
    ],
    "EU AI Act, Regulation 2024/1689 as amended by 2026/1744": [
        (
            "Art. 4a",
            "Conditions for using special-category data against bias",
            "data special_category_basis necessity retention",
        ),
        (
            "Art. 9(8)",
            "Testing against metrics and thresholds set beforehand",
            "thresholds tolerance_rationale risk_class",
        ),
        (
            "Art. 10(2)(f), (g)",
            "Examining data for bias, and mitigating it",
            "groups tests mitigation data_origin",
        ),
        (
            "Art. 11, Annex IV",
            "Technical documentation, with dated and signed test reports",
            "method accuracy hashes signatures",
        ),
        (
            "Art. 13",
            "Instructions that state accuracy, limits and performance by group",
            "accuracy purpose",
        ),
        ("Art. 14", "People can understand, override and stop the system", "drivers oversight"),
        ("Art. 15", "Accuracy, robustness and security", "accuracy tests security"),
        ("Art. 86", "An explanation of an adverse decision", "individual contest"),
    ],
    "US Algorithmic Accountability Act of 2025 (proposed, not law)": [
        (
            "S. 2164, H.R. 5511 (proposed)",
            "Impact assessments by large entities, with tests by group",
            "groups accuracy tests filings",
        ),
    ],
}


@dataclass(frozen=True)
class Statement:
    status: Literal["measured", "declared", "not provided"]
    text: str
    section: str | None = None


@dataclass(frozen=True)
class Provision:
    name: str
    asks: str
    statements: list[Statement]


def provisions(results: Results, law: str) -> Iterator[Provision]:
    for name, asks, keys in LAWS[law]:
        yield Provision(name, asks, [_statement(results, key) for key in keys.split()])


def _statement(results: Results, key: str) -> Statement:
    if key in DECLARATIONS:
        status = "declared" if key in results.declarations else "not provided"
        return Statement(status, DECLARATIONS[key], "declarations")  # type: ignore[arg-type]
    if key in ELSEWHERE:
        return Statement("not provided", ELSEWHERE[key])
    is_missing = {
        "tests": all(test.bias.estimate is None for test in results.tests),
        "groups": not results.group_metrics,
        "accuracy": not results.group_metrics or results.overall.accuracy.estimate is None,
        "drivers": not results.diagnostics or bool(results.diagnostics.effects.reason),
        "mitigation": not results.mitigation,
    }
    return Statement("not provided" if is_missing.get(key) else "measured", *EVIDENCE[key])
