from adept.compat.backends import *
