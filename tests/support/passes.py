"""Passes as the viewer gets them, before any finding is made."""

from adept.capturing.locating import locate


def pass_from(tensor, gradient=None, variables=None):
    return locate(tensor, gradient, variables).freeze()


def check_step(record, index):
    return record.evaluator.check(record, record.steps[index])
