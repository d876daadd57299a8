"""A pass in one safetensors file. docs/passes.md describes the format.

Every later release must open what this one writes. A table may be added, and a row may get further
cells at its end, since readers skip both. Any other change needs a new `VERSION`.
"""

VERSION = 1
VERSION_NOTE, TABLES_NOTE = "adept.pass.version", "adept.pass"
SUFFIX = ".adept"
