"""Ops that sum, sort, count or search along dimensions."""
