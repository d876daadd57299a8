"""The base class of layers and models."""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, Self

from adept.backend import dtypes
from adept.backend.devices import CPU, DeviceLike
from adept.backend.dtypes import DType
from adept.compat.compiler import compile
from adept.graph.hooks import RemovableHandle
from adept.graph.state import local, unobserved
from adept.nn.modules import state
from adept.nn.modules.hooks import ModuleHook, call_with_hooks
from adept.nn.modules.rollback import Snapshot, is_in_progress, whole_or_nothing
from adept.nn.modules.tree import ModuleTree
from adept.nn.parameter import Parameter, is_lazy
from adept.records.scopes import Scope
from adept.tensors.creation.filled import zeros
from adept.tensors.formats import MemoryFormat
from adept.tensors.memory.journal import remember
from adept.tensors.memory.writes import store
from adept.tensors.staleness import note_zeroed
from adept.tensors.tensor import Tensor


class Module(ModuleTree):
    """A layer or a model. Assign its parts in `__init__`, and compute in `forward`.

    Call the module itself rather than its `forward`: that runs its hooks, and lets the viewer
    group its ops under its name.
    """

    training: bool
    forward: Callable[..., Any]  # so that each subclass may have its own signature
    _module_hooks: dict[object, ModuleHook]
    _repr_format: ClassVar[str] = ""  # what `extra_repr` fills in with the attributes
    _version: ClassVar[int] = 1  # saved with a state dict, for `_load_from_state_dict`

    def __init__(self) -> None:
        super().__init__()
        self.training = True
        self._module_hooks = {}

    def forward(self, *args: Any, **kwargs: Any) -> Any:  # type: ignore[no-redef]
        """The computation. Every subclass that is called defines its own."""
        raise NotImplementedError(f"{type(self).__name__} needs a forward method to be called.")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        thread = local.state
        outer = thread.scope
        if thread.loops and type(outer.label) is str and thread.running is None:
            for loop in thread.loops:
                loop.on_forward(self, thread.grad_enabled)
        try:
            thread.scope = scope = Scope(outer, self._place)  # noqa: F841 (read from tracebacks)
            if self._module_hooks:
                return call_with_hooks(self, args, kwargs)
            return self.forward(*args, **kwargs)
        finally:
            thread.scope = outer

    def _add_hook(self, hook: ModuleHook, prepend: bool) -> RemovableHandle:
        if not callable(hook.function):
            raise TypeError(f"A hook must be callable, and {hook.function!r} is not.")
        table = self._module_hooks
        earlier = list(table)
        handle = RemovableHandle(table, hook)  # type: ignore[arg-type]
        if prepend:
            for key in earlier:
                table[key] = table.pop(key)
        return handle

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before each forward. It may return other arguments."""
        return self._add_hook(ModuleHook("before", hook, with_kwargs), prepend)

    def register_forward_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after each forward. It may return another output."""
        return self._add_hook(ModuleHook("after", hook, with_kwargs, always_call), prepend)

    def register_full_backward_pre_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, grad_output)` as backward enters. It may return a replacement."""
        return self._add_hook(ModuleHook("before_backward", hook), prepend)

    def register_full_backward_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` as backward leaves the module.

        It may return a replacement for `grad_input`.
        """
        return self._add_hook(ModuleHook("after_backward", hook), prepend)

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Does nothing, like `adept.compile`."""
        compile(self, *args, **kwargs)

    def register_backward_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Like `register_full_backward_hook`, but for the last op that the module runs.

        Reading a gradient raises unless PyTorch is known to end on the same op.
        """
        return self._add_hook(ModuleHook("after_last_op", hook), prepend=False)

    @property
    def _forward_pre_hooks(self) -> Mapping[object, Callable[..., Any]]:
        """Where programs look for pruning's hooks. It cannot be written to."""
        hooks = self._module_hooks.items()
        return MappingProxyType(
            {key: hook.function for key, hook in hooks if hook.when == "before"}
        )

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every module inside this one, then on this one; as to initialise them."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Switch dropout, batch norm and the like to their behaviour in training."""
        if not isinstance(mode, bool):
            raise ValueError(f"train takes True or False, not {type(mode).__name__}.")
        self.training = mode
        for child in self.children():
            child.train(mode)
        for loop in local.state.loops:
            loop.on_mode(self, mode)
        return self

    def eval(self) -> Self:
        """`train(False)`. Gradients are still computed: `no_grad` turns those off."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze all the parameters."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the parameters' gradients, which backward would otherwise add to."""
        clear_gradients(self, self.parameters(), set_to_none)

    def to(
        self,
        *targets: DeviceLike | DType | Tensor | None,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        non_blocking: bool = False,
        memory_format: MemoryFormat = None,
    ) -> Self:
        """Move the parameters, their gradients and the buffers; `dtype` converts those of floats.

        Parameters stay the same objects, so an optimizer still has them. If this raises, as
        when memory runs out, nothing has moved.
        """
        for target in targets:
            if isinstance(target, Tensor):
                device, dtype = target.device, target.dtype
            elif isinstance(target, DType | type):
                dtype = target
            elif target is not None and not isinstance(target, bool):  # a bool is non_blocking
                if device is not None:
                    raise TypeError(f"to takes one device, but got {device!r} and {target!r}.")
                device = target
        if dtype is not None and not dtypes.check_dtype(dtype).is_floating_point:
            raise TypeError(f"Module.to takes only floating-point dtypes, not {dtype}.")
        return self._convert(device, dtype)

    def _convert(self, device: DeviceLike | None, dtype: DType | None) -> Self:
        before = Snapshot(self, writes_values=False)
        held = [buffer for module in before.modules for buffer in module._buffers.values()]
        buffers = {buffer for buffer in held if not isinstance(buffer, Parameter)}
        converted: dict[Tensor, Tensor] = {}  # so that a tied buffer stays tied

        def convert(tensor: Tensor) -> Tensor:
            if tensor in converted:
                return converted[tensor]
            result = tensor.to(device, dtype if tensor.dtype.is_floating_point else None)
            return converted.setdefault(tensor, result) if tensor in buffers else result

        whole_or_nothing(before, lambda: self._apply(convert))
        return self

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Replace each parameter's values, each gradient and each buffer with `fn` of it.

        `to` and its kin call this on every module. Override it to move other tensors too.
        """
        if not is_in_progress():
            before = Snapshot(self, writes_values=False)
            return whole_or_nothing(before, lambda: Module._apply(self, fn, recurse))
        for child in self.children() if recurse else ():
            child._apply(fn)
        with unobserved():
            for parameter in self._parameters.values():
                if parameter is not None:
                    _apply_in_place(parameter, fn)
            for name, buffer in self._buffers.items():
                # Another module's parameter, or one yet to be filled, must stay the same object.
                if isinstance(buffer, Parameter) or is_lazy(buffer):
                    _apply_in_place(buffer, fn)
                elif buffer is not None:
                    self._register("_buffers", name, fn(buffer), Tensor)
        return self

    def cpu(self) -> Self:
        """Move to host memory."""
        return self._convert(CPU, None)

    def cuda(self, device: DeviceLike | None = None) -> Self:
        """Move to a GPU."""
        return self._convert("cuda" if device is None else device, None)

    def share_memory(self) -> Self:
        """Move the parameters and buffers to memory that other processes can open."""
        before = Snapshot(self, writes_values=False)
        held = [each for module in before.modules for each in module._parameters.values()]
        buffers = [each for module in before.modules for each in module._buffers.values()]
        if any(map(is_lazy, [*held, *buffers])):
            raise RuntimeError("A lazy module has no values to share until it is first called.")
        grads = {each._grad for each in held if each is not None}  # each process keeps its own

        def share(tensor: Tensor) -> Tensor:
            stays = tensor.device is not CPU or tensor in grads
            return tensor if stays else tensor.share_memory_()

        whole_or_nothing(before, lambda: self._apply(share))
        return self

    def half(self) -> Self:
        """Convert the floating-point parameters and buffers to float16."""
        return self._convert(None, dtypes.float16)

    def bfloat16(self) -> Self:
        """Convert the floating-point parameters and buffers to bfloat16."""
        return self._convert(None, dtypes.bfloat16)

    def float(self) -> Self:
        """Convert the floating-point parameters and buffers to float32."""
        return self._convert(None, dtypes.float32)

    def double(self) -> Self:
        """Convert the floating-point parameters and buffers to float64."""
        return self._convert(None, dtypes.float64)

    def state_dict(
        self, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """The parameters and persistent buffers by dotted path, detached unless `keep_vars`.

        They share their values with the module: `copy.deepcopy` keeps them as they are now.
        A module that defines `get_extra_state` and `set_extra_state` can add anything else.
        """
        if destination is None:
            destination = OrderedDict()
            vars(destination)["_metadata"] = OrderedDict()
        if hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]] = {"version": self._version}
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                state.add_child(child, destination, f"{prefix}{name}.", keep_vars)
        return destination

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        """Add this module's own state to `destination`; its children add theirs afterwards."""
        with unobserved():
            for name, tensor in state.own_tensors(self).items():
                destination[prefix + name] = (
                    tensor if keep_vars or is_lazy(tensor) else tensor.detach()
                )
            if hasattr(type(self), "get_extra_state"):
                destination[prefix + state.EXTRA_STATE] = self.get_extra_state()

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Load this module's own state, and add to the lists what does not fit.

        An override may first edit `state_dict`, which its children then load from.
        `local_metadata.get("version")` is the `_version` of the class that saved it, if known.
        """
        lists = missing_keys, unexpected_keys, error_msgs
        state.check_own(self, state_dict, prefix, local_metadata, strict, *lists)
        assign = local_metadata.get("assign_to_params_buffers", False)
        state.load_own(self, state_dict, prefix, assign)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> state.IncompatibleKeys:
        """Copy values in, by key. If this raises, the module is unchanged.

        Without `strict`, keys that do not match are returned rather than refused. With `assign`
        the module takes the given tensors themselves, with their dtypes and devices.
        """
        return state.load(self, state_dict, strict, assign)

    def extra_repr(self) -> str:
        """The settings to show when the module is printed."""
        return self._repr_format.format_map(vars(self))

    def _changed(self, **defaults: Any) -> str:
        """For `extra_repr`: ", name=value" for each setting that is not at its default."""
        settings = {name: getattr(self, name) for name in defaults}
        return "".join(f", {k}={value}" for k, value in settings.items() if value != defaults[k])

    def _get_name(self) -> str:
        return type(self).__name__

    def _child_reprs(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        children = self._child_reprs()
        lines = "\n".join([*self.extra_repr().splitlines(), *children]).splitlines()
        if children or len(lines) > 1:
            return "\n".join([f"{self._get_name()}(", *(f"  {line}" for line in lines), ")"])
        return f"{self._get_name()}({''.join(lines)})"


def _apply_in_place(parameter: Tensor, fn: Callable[[Tensor], Tensor]) -> None:
    """Give a parameter and its gradient new values, and keep them the same objects."""
    if is_lazy(parameter):
        parameter._convert(fn)
        return
    for tensor in (parameter, parameter._grad):
        if tensor is None or (result := fn(tensor)) is tensor:
            continue
        has_views, source = result._alias is not None, weakref.ref(result)
        remember(tensor)
        tensor._node = None  # a gradient's history belongs to the old device and dtype
        tensor.data = result
        del result
        if not has_views and source() is None:
            tensor._alias = None  # nobody shares the new values, and ops are quicker for knowing


def clear_gradients(owner: object, parameters: Iterable[Tensor], set_to_none: bool) -> None:
    loops = local.state.loops
    for loop in loops:
        loop.before_zero_grad(owner)
    for parameter in parameters:
        remember(parameter)
        grad = parameter._grad
        if set_to_none or grad is None:
            parameter._grad = None
            continue
        cleared = zeros(grad.shape, dtype=grad.dtype, device=grad.device)
        if grad.requires_grad:
            parameter._grad = cleared  # and so its graph is let go
        else:
            store(grad, cleared._frozen_array())
        note_zeroed(cleared if grad.requires_grad else grad)
    for loop in loops:
        loop.after_zero_grad()
