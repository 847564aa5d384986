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
    from auditor.pipeline import audit, clean, explain, fit, generate
    from auditor.preflight.check import check
    from auditor.preflight.starter import init
    from auditor.results import Results

__all__ = [
    "AttributeSCM",
    "InputError",
    "Results",
    "abduct",
    "audit",
    "check",
    "clean",
    "explain",
    "fit",
    "generate",
    "init",
    "load_config",
    "predict",
    "run_demo",
]

# Imported on first use, so that --help and reading results need no torch.
_HOMES = {
    "AttributeSCM": "counterfactual.action",
    "InputError": "errors",
    "Results": "results",
    "abduct": "counterfactual.abduction",
    "check": "preflight.check",
    "init": "preflight.starter",
    "load_config": "config",
    "predict": "counterfactual.prediction",
    "run_demo": "demo.run",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'auditor' has no attribute {name!r}")
    return getattr(import_module(f"auditor.{_HOMES.get(name, 'pipeline')}"), name)
