"""Audit an image classifier for bias with causal counterfactuals."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from auditor.config import load_config
    from auditor.counterfactual.abduction import abduct
    from auditor.counterfactual.action import AttributeSCM
    from auditor.counterfactual.prediction import predict
    from auditor.demo.run import run_demo
    from auditor.errors import InputError
    from auditor.pipeline.auditing import audit
    from auditor.pipeline.explaining import explain
    from auditor.pipeline.reporting import compare, render_report
    from auditor.pipeline.retraining import retrain
    from auditor.pipeline.storing import clean, fit, generate
    from auditor.preflight.check import check
    from auditor.preflight.starter import init
    from auditor.results import Results
    from auditor.review.server import serve_review
    from auditor.review.signing import sign
    from auditor.review.verifying import verify
    from auditor.team import together

# Imported on first use, so that --help and reading results need no torch.
_HOMES = {
    "config": ["load_config"],
    "counterfactual.abduction": ["abduct"],
    "counterfactual.action": ["AttributeSCM"],
    "counterfactual.prediction": ["predict"],
    "demo.run": ["run_demo"],
    "errors": ["InputError"],
    "pipeline.auditing": ["audit"],
    "pipeline.explaining": ["explain"],
    "pipeline.retraining": ["retrain"],
    "pipeline.storing": ["clean", "fit", "generate"],
    "preflight.check": ["check"],
    "preflight.starter": ["init"],
    "results": ["Results"],
    "pipeline.reporting": ["compare", "render_report"],
    "review.server": ["serve_review"],
    "review.signing": ["sign"],
    "review.verifying": ["verify"],
    "team": ["together"],
}
__all__ = [
    "AttributeSCM",
    "InputError",
    "Results",
    "abduct",
    "audit",
    "check",
    "clean",
    "compare",
    "explain",
    "fit",
    "generate",
    "init",
    "load_config",
    "predict",
    "render_report",
    "retrain",
    "run_demo",
    "serve_review",
    "sign",
    "together",
    "verify",
]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"auditor.{home}"), name)
    raise AttributeError(f"module 'auditor' has no attribute {name!r}")
