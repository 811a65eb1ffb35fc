"""A report with the covariates and outcomes that a codebook or a saved model names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pgm_hlc import LatentTreeModel, Sample
from pgm_hlc.support.wording import counted

from ..report.checks import ReportFinding
from ..report.paper import Report


def build_report(model: LatentTreeModel, sample: Sample, auxiliary: Mapping[str, Any], **options: Any) -> Report:
    """They need one latent. Without that choice the rest is still of use, so the report says what it lacks."""
    if (
        auxiliary
        and options.get("latent") is None
        and len(model.latents) > 1 + (model.declarations.nested_in is not None)
    ):
        text = "Covariates and outcomes are left out. Choose their latent with pgm-hlc report --latent."
        return Report(model, sample, findings=[ReportFinding("Data", text, True)], **options)
    return Report(model, sample, **auxiliary, **options)


def describe_written(report: Report, path: Path) -> str:
    n_warnings = sum(finding.is_warning for finding in report.findings)
    return f"Wrote the report to {path}" + f", with {counted(n_warnings, 'warning')} at its top" * bool(n_warnings)
