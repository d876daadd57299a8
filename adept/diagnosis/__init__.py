"""Why a gradient is wrong, and on which line. It reads recordings, and knows no screen."""

from adept.diagnosis.finding import Finding
from adept.diagnosis.questions import diagnose, why_no_grad

__all__ = ["Finding", "diagnose", "why_no_grad"]
