"""Why a gradient is wrong, and on which line. It reads recordings, and knows no screen."""

from adept.diagnosis.finding import Finding
from adept.diagnosis.questions import diagnose, why_no_grad
from adept.diagnosis.rules import examine

__all__ = ["Finding", "diagnose", "examine", "why_no_grad"]
