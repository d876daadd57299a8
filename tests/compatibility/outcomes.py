"""Running one expression on either library."""

import math

import numpy as np


def outcome(T, code):
    try:
        return eval(code, {"T": T, "np": np, "nan": math.nan, "inf": math.inf, "t": T.tensor})
    except (AssertionError, RuntimeError, TypeError, ValueError) as error:
        kinds = (AssertionError, RuntimeError, TypeError, ValueError)
        return next(kind for kind in kinds if isinstance(error, kind))
