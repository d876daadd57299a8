"""Layers, losses and the `Module` class that models are built from."""

from adept.nn import init as init
from adept.nn.modules.containers import *
from adept.nn.modules.module import Module as Module
from adept.nn.parameter import Parameter as Parameter
