from adept.compat.accelerator import *
