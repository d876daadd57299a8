"""The small modules that PyTorch programs expect, such as `adept.cuda` and `adept.backends.cudnn`.

Each is entered in `sys.modules` under its public name, as `os.path` is, so that every form of
`import` finds it. Type checkers learn those names from `adept-stubs/`.
"""

import sys

from adept.compat import accelerator, amp, backends, cuda, random, version

MODULES = (
    accelerator, amp, backends, backends.cuda, backends.cudnn, backends.mps, cuda, cuda.amp, random,
    version,
)  # fmt: skip

sys.modules.update({module.__name__.replace(".compat", ""): module for module in MODULES})
