"""Why a gradient is wrong, and on which line. It reads records, and knows no screen."""

from adept.diagnosis.api import check_grads, diagnose, why_no_grad
from adept.records.findings import Finding

__all__ = ["Finding", "check_grads", "diagnose", "why_no_grad"]
