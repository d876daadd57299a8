"""How an op is defined.

    class Mul(Elementwise):
        def forward(self, xp, a, b):
            return a * b

        @derivative("{b}")
        def grad_a(self, grad, b):
            return grad * b

`forward` works on arrays. `grad_<input>` works on tensors, so it can be differentiated in turn.
Its parameter names say what the forward pass must save: an input, an output (`out`), or just an
input's shape (`a_shape`). Annotated fields of the class are the op's static arguments.
"""

from __future__ import annotations

import dataclasses
import enum
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, dataclass_transform

from adept.backend.base import Shape
from adept.graph.fields import first_init
from adept.records.ops import Role

if TYPE_CHECKING:
    from adept.backend.devices import Device
    from adept.graph.gradients import Gradient
    from adept.graph.node import Node
    from adept.tensors.tensor import Tensor

Method = TypeVar("Method", bound=Callable[..., Any])


class ShapeError(RuntimeError, ValueError):
    """The shapes of an op's operands do not fit it or each other."""


class Promotion(enum.Enum):
    """What `apply` does about the operands' dtypes before `forward` sees them."""

    COMMON = enum.auto()  # cast to their common dtype
    FLOAT = enum.auto()  # likewise, and integers become the default float
    SAME = enum.auto()  # they must already agree
    SAME_FLOAT = enum.auto()  # they must already agree, and be floating-point
    NONE = enum.auto()


def derivative(formula: str) -> Callable[[Method], Method]:
    """Attach the formula that the viewer shows for a `grad_<input>` method.

    It is a Python expression, which is parsed and never run, with inputs, outputs and fields in
    braces. For an elementwise op it is the local derivative. For any other it is the whole
    contribution, in terms of `{grad}`. `records/formulas/` has the forms and functions to use.
    """

    def attach(method: Method) -> Method:
        method.formula = formula  # type: ignore[attr-defined]
        return method

    return attach


def filled(formula: str, **parts: object) -> str:
    """`formula` with some of its fields written out, such as axes that depend on a shape."""
    return re.sub(r"\{(\w+)\}", lambda field: str(parts.get(field[1], field[0])), formula)


@dataclasses.dataclass(eq=False, repr=False, slots=True)
class Rule:
    """One `grad_<input>` method, and where its arguments are among the inputs and outputs."""

    position: int  # of the input that it gives the gradient of
    method: Callable[..., Gradient]
    arguments: tuple[tuple[int, bool], ...]  # (position, only its shape)
    only_array: int | None  # that position, if one saved array is all that it takes


def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    """The names after `self` and `xp`, or after `self` and `grad`."""
    return function.__code__.co_varnames[2 : function.__code__.co_argcount]


@dataclass_transform(eq_default=False)
class Op:
    """An operation on tensors. An instance holds its static arguments, and never changes."""

    name: ClassVar[str]  # by default the class name in snake case
    roles: ClassVar[frozenset[Role]] = frozenset()  # what the viewer and the diagnoses go by
    variant: ClassVar[tuple[tuple[str, str], ...]] = ()  # the arguments that chose this class
    defaults: ClassVar[tuple[tuple[str, str], ...]] = ()  # theirs, where the usual class has none
    inputs: ClassVar[tuple[str, ...]] = ()  # read from `forward`
    outputs: ClassVar[tuple[str, ...]] = ("out",)  # with several, `grad` is a list
    caches: ClassVar[tuple[str, ...]] = ()  # further results, only for the derivative's use
    statistics: ClassVar[tuple[str, ...]] = ()  # caches that stay in float32 for half precision
    promotion: ClassVar[Promotion] = Promotion.COMMON
    unpromoted: ClassVar[tuple[str, ...]] = ()  # inputs that keep their dtype: masks, indices
    differentiable: ClassVar[bool] = False  # true once it has a derivative
    elementwise: ClassVar[bool] = False
    # Whether it touches only part of its first input, so that holding all of it would be a waste.
    partial: ClassVar[bool] = False
    constant_outputs: ClassVar[tuple[int, ...]] = ()  # floating-point, yet without a gradient
    casts_gradients: ClassVar[bool] = True  # whether they arrive in the dtypes of the outputs
    # Whether the derivatives use only what tensors and arrays spell alike: `*`, `@`, `Op.apply`.
    # A pass that nobody watches or differentiates then gives them arrays, which is quicker.
    on_arrays: ClassVar[bool] = False
    # Whether a GPU joins the steps of `forward`, and of the derivatives, into few kernels.
    fuses: ClassVar[bool] = False
    products: ClassVar[str] = "matmul"  # which TF32 setting its matrix products follow on a GPU
    scales: ClassVar[bool] = False  # whether a half-precision result may come of a wider factor
    # Whether it does no arithmetic, and so takes bfloat16 as it is. So does a `partial` op.
    moves: ClassVar[bool] = False

    has_parts: ClassVar[bool] = False  # see `Composite`
    is_opaque: ClassVar[bool] = False  # whether it wraps another's code, and is like no other op

    forward: ClassVar[Callable[..., Any]]
    # Runs the op on tensors: how a derivative uses other ops. `tensors.dispatch` supplies it.
    apply: ClassVar[Callable[..., Tensor]]
    # In `apply`. It takes a derivative for each input, and one new result, of its inputs' kind.
    has_fast_path: ClassVar[bool] = False
    unpromoted_positions: ClassVar[tuple[int, ...]] = ()
    _rules: ClassVar[tuple[Rule | None, ...]] = ()
    _saves: ClassVar[dict[tuple[bool, ...], tuple[int, ...]]]

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower()
        if cls.__annotations__ and "__init__" not in vars(cls):
            cls.__init__ = first_init(cls)  # type: ignore[method-assign]
        if hasattr(cls, "forward"):
            cls.inputs = _parameters(cls.forward)
        cls._rules = tuple(cls._find_rule(name) for name in cls.inputs)
        cls._saves = {}
        names = enumerate(cls.inputs)
        cls.unpromoted_positions = tuple(at for at, name in names if name in cls.unpromoted)
        if "differentiable" not in vars(cls):
            cls.differentiable = any(cls._rules) or cls.backward is not Op.backward
        cls.has_fast_path = (
            cls.differentiable
            and all(cls._rules)
            and (len(cls.outputs), cls.caches) == (1, ())
            and cls.promotion is not Promotion.NONE
            and (cls.takes_gradient, cls.result_device) == (Op.takes_gradient, Op.result_device)
        )

    @classmethod
    def _find_rule(cls, input_name: str) -> Rule | None:
        method = getattr(cls, f"grad_{input_name}", None)
        if method is None:
            return None
        names = cls.inputs + cls.outputs + cls.caches
        arguments = tuple(
            (names.index(name.removesuffix("_shape")), name.endswith("_shape"))
            for name in _parameters(method)
        )
        only_array = arguments[0][0] if len(arguments) == 1 and not arguments[0][1] else None
        return Rule(cls.inputs.index(input_name), method, arguments, only_array)

    def takes_gradient(self, position: int) -> bool:
        """Whether there is a derivative with respect to this input."""
        if type(self).backward is not Op.backward:
            return True
        return position < len(self._rules) and self._rules[position] is not None

    def saves(self, needs: tuple[bool, ...]) -> tuple[int, ...]:
        """The positions, among inputs then outputs, of the arrays that `backward` will read."""
        try:
            return self._saves[needs]
        except KeyError:
            if not self._rules:  # it takes any number of inputs, so the cache would have no bound
                return ()
            rules = [rule for rule, needed in zip(self._rules, needs) if rule and needed]
            read = {at for rule in rules for at, only_shape in rule.arguments if not only_shape}
            return self._saves.setdefault(needs, tuple(sorted(read)))

    def backward(
        self, grads: Sequence[Tensor | None], saved: Sequence[Any], needs: Sequence[bool]
    ) -> Sequence[Gradient | None]:
        """One gradient per input, or None. Override it, and `saves`, to compute them together.

        `saved` lists inputs then outputs: a tensor where one was saved, else a Value, which has
        the shape, dtype and device. The engine undoes broadcasting and promotion afterwards.
        """
        grad = grads[0] if len(self.outputs) == 1 else grads
        gradients: list[Gradient | None] = []
        for rule, needed in zip(self._rules, needs):
            if needed and rule is not None:
                arguments = [self, grad]
                for at, only_shape in rule.arguments:
                    arguments.append(saved[at].shape if only_shape else saved[at])
                gradients.append(rule.method(*arguments))
            else:
                gradients.append(None)
        return gradients

    def derive(
        self, node: Node, grads: Sequence[Tensor | None], needs: Sequence[bool]
    ) -> Sequence[Gradient | None]:
        """`backward`, on what `node` saved. At least one of `grads` is a tensor."""
        return self.backward(grads, node.restore(grads), needs)

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        """The template shown for one input; see `derivative`. `shapes` are the inputs'."""
        rule = self._rules[position]
        return "" if rule is None else str(rule.method.formula)  # type: ignore[attr-defined]

    def formulas(self, positions: Sequence[int], shapes: Sequence[Shape]) -> list[str]:
        """`formula` for each of several inputs, for an op that can share work among them."""
        return [self.formula(position, shapes) for position in positions]

    def explain_shapes(self, *shapes: Shape) -> str | None:
        """Why `forward` refused inputs of these shapes, if the op can say it better than NumPy."""
        return None

    def backward_source(self) -> str:
        """The text of a backward that the user wrote."""
        return ""

    def result_device(self, device: Device) -> Device:
        return device

    def arguments(self) -> dict[str, Any]:
        """The static arguments, by name."""
        return dict(vars(self))

    def fixed_parts(self) -> Iterable[Any]:
        """What sets it apart from others of its class, for the cache of fused code."""
        return vars(self).values()


class Elementwise(Op):
    """An op whose gradient is upstream times a local derivative, element by element."""

    elementwise = True

    def formulas(self, positions: Sequence[int], shapes: Sequence[Shape]) -> list[str]:
        """`formula` for each of several inputs, for an op that can share work among them."""
        return [self.formula(position, shapes) for position in positions]

    def explain_shapes(self, *shapes: Shape) -> str | None:
        for axis in range(1, max(map(len, shapes)) + 1):
            sizes = {shape[-axis] for shape in shapes if len(shape) >= axis} - {1}
            if len(sizes) > 1:
                listed = " and ".join(map(str, sorted(sizes)))
                return (
                    f"they do not broadcast, as dimension {-axis} has sizes {listed}. "
                    "Counted from the right, sizes must be equal or 1"
                )
        return None


class View(Op):
    """An op whose result shares its input's values: a write to either shows in both.

    Given a strided array, `forward` must return a view of it wherever NumPy can.
    """

    roles = frozenset({Role.VIEW})
    promotion = Promotion.NONE
    partial = True
