from adept.compat.cuda import *
