from adept.compat.cuda.amp import *
