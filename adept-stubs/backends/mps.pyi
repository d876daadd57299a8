from adept.compat.backends.mps import *
