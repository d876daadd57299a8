"""`apply`: the one door through which every op runs. Start with `ordinary`."""

from adept.tensors.dispatch.general import apply_many
from adept.tensors.dispatch.history import connect, fail, report_failure
from adept.tensors.dispatch.ordinary import apply

__all__ = ["apply", "apply_many", "connect", "fail", "report_failure"]
