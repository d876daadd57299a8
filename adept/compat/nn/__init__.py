"""The small modules under `nn`, and its layers under the names of PyTorch's files.

They are built on `adept.nn`, so that package imports this one last, and `import adept` does not.
"""

import sys
from types import ModuleType

from adept.compat.missing import explain_missing_names
from adept.compat.nn import attention, parallel
from adept.nn import modules

# PyTorch's files, and the others in which adept has some of their layers.
_FILES = {
    "activation": ("activations", "attention"),
    "batchnorm": ("lazy",),
    "container": ("containers",),
    "conv": ("convolution", "lazy"),
    "flatten": ("reshaping",),
    "fold": ("patches",),
    "instancenorm": ("instance_norm", "lazy"),
    "linear": ("lazy", "reshaping"),
    "padding": ("reshaping",),
    "pixelshuffle": ("reshaping",),
    "rnn": ("recurrent", "cells"),
    "sparse": ("embedding",),
    "upsampling": ("reshaping",),
}


def _add_names(file: str, /, **names: object) -> None:
    path = f"{modules.__name__}.{file}"
    module = vars(modules)[file] = sys.modules.setdefault(path, ModuleType(path))
    vars(module).update(names | vars(module))


for _file, _others in _FILES.items():
    for _other in _others:
        _members = vars(getattr(modules, _other)).items()
        _add_names(_file, **{name: each for name, each in _members if isinstance(each, type)})
_add_names(
    "conv",
    _ConvNd=modules.convolution._Filters,
    _ConvTransposeNd=modules.convolution._TransposedFilters,
)
_add_names("rnn", RNNBase=modules.recurrent._Layers, RNNCellBase=modules.cells._Cell)
_add_names("dropout", _DropoutNd=modules.dropout._Dropout)
_add_names("pooling", _MaxPoolNd=modules.pooling._MaxPool)
_add_names("linear", NonDynamicallyQuantizableLinear=modules.Linear)
_add_names(
    "utils",
    _single=lambda x: modules.sizes.repeated(x, 1),
    _pair=lambda x: modules.sizes.repeated(x, 2),
    _triple=lambda x: modules.sizes.repeated(x, 3),
)
sys.modules.update({"adept.nn.attention": attention, "adept.nn.parallel": parallel})
explain_missing_names(__name__)
