from adept.compat.backends.cudnn import *
