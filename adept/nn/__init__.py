"""Layers, losses and the `Module` class that models are built from."""

import typing as _typing

from adept.nn import functional as functional, init as init, utils as utils
from adept.nn.modules.activations import *
from adept.nn.modules.attention import *
from adept.nn.modules.cells import *
from adept.nn.modules.containers import *
from adept.nn.modules.convolution import *
from adept.nn.modules.instance_norm import *
from adept.nn.modules.linear import *
from adept.nn.modules.loss import *
from adept.nn.modules.module import Module as Module
from adept.nn.modules.normalization import *
from adept.nn.modules.pooling import *
from adept.nn.modules.recurrent import *
from adept.nn.modules.reshaping import *
from adept.nn.modules.transformer import *
from adept.nn.parameter import Parameter as Parameter

if not _typing.TYPE_CHECKING:  # a type checker reads the imports above instead
    __all__ = [*(name for name in dir() if name[0].isupper()), "functional", "init", "utils"]
