from tests.variables.processes import segments  # noqa: F401
