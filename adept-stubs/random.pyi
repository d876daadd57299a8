from adept.compat.random import *
