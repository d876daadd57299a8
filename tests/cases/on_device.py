"""The shared cases know nothing of devices. This stands in for `adept`, and puts them on one."""

import functools
import inspect

import adept


class OnDevice:
    def __init__(self, device, module=adept):
        self._device, self._module = device, module

    def __getattr__(self, name):
        found = getattr(self._module, name)
        if name == "nn":
            return OnDevice(self._device, found)
        is_layer = self._module is adept.nn and inspect.isclass(found)
        takes_device = is_layer and "device" in inspect.signature(found).parameters
        if takes_device or name in ("tensor", "zeros", "ones"):
            return functools.partial(found, device=self._device)
        return found
