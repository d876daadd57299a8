from adept.compat.version import *
