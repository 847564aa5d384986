"""audit.toml, as one frozen and validated Config."""

from auditor.config.loading import ConfigSource, load_config, usable_part
from auditor.config.sections import (
    Attribute,
    Config,
    DiagnosticSettings,
    Model,
    Prior,
    Range,
    Source,
    Test,
    Value,
    spelling,
)

__all__ = [
    "Attribute",
    "Config",
    "ConfigSource",
    "DiagnosticSettings",
    "Model",
    "Prior",
    "Range",
    "Source",
    "Test",
    "Value",
    "load_config",
    "spelling",
    "usable_part",
]
