"""Bring `public_api.txt` up to date. It refuses to drop or narrow a promise."""

import argparse
import sys

from tests.api import promises
from tests.api.listing import interface

parser = argparse.ArgumentParser(promises.COMMAND, description=__doc__)
parser.add_argument("--unreleased", action="store_true", help="drop promises that no release made")
options, now = parser.parse_args(), interface()
broken = promises.broken(promises.read(promises.FILE.read_text(encoding="utf-8")), now)
if broken:
    print(*broken, sep="\n")
    if not options.unreleased:
        sys.exit("These must keep working. If no release has them, add --unreleased.")
promises.FILE.write_text(promises.write(now), encoding="utf-8")
