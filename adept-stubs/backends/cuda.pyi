from adept.compat.backends.cuda import *
