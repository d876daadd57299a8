"""Limited-memory BFGS, which steps by an estimate of the curvature from recent gradients."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

from adept.graph.grad_mode import enable_grad
from adept.graph.state import changed_state, local, unobserved
from adept.nn.utils import parameters_to_vector, vector_to_parameters
from adept.optim.optimizer import Optimizer, Parameters
from adept.tensors.tensor import Tensor

Evaluation = tuple[float, Tensor]  # the loss, and all the gradients as one vector
_LEAST_CURVATURE = 1e-10


class LBFGS(Optimizer):
    """A quasi-Newton method for small, full-batch problems. `step` needs a closure.

    The closure zeroes the gradients, computes the loss, calls `backward` and returns the loss.
    `line_search_fn="strong_wolfe"` chooses each step's length with SciPy's line search.
    """

    def __init__(
        self,
        params: Parameters,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        if line_search_fn not in (None, "strong_wolfe"):
            raise ValueError(f"line_search_fn is None or 'strong_wolfe', not {line_search_fn!r}.")
        settings = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, settings)
        if len(self.param_groups) > 1:
            raise ValueError("LBFGS treats all parameters as one vector, so it takes one group.")

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take up to `max_iter` steps. Returns the loss before them."""
        if closure is None:
            raise TypeError("LBFGS evaluates the loss several times: call step(closure).")
        problem = _Problem(self._parameters(), closure)
        with unobserved():
            self._descend(problem, self.param_groups[0], self.state[problem.parameters[0]])
        return problem.first_loss

    def _descend(self, problem: _Problem, settings: dict[str, Any], state: dict[str, Any]) -> None:
        tiny = settings["tolerance_change"]
        loss, gradient = problem.evaluate()
        for done in range(1, settings["max_iter"] + 1):
            if gradient.abs().max().item() <= settings["tolerance_grad"]:
                return
            # With no curvature known yet, the first step is kept short.
            length = settings["lr"] * (1 if state else min(1, 1 / gradient.abs().sum().item()))
            direction = -_times_inverse_hessian(gradient, _history(state, gradient, settings))
            state["gradient"], state["move"] = gradient, direction * length
            if not gradient.dot(direction).item() <= -tiny:
                return
            before, start = loss, problem.position()
            if settings["line_search_fn"]:
                state["move"], (loss, gradient) = _search(problem, state["move"], (loss, gradient))
            problem.move_to(start + state["move"])
            if done == settings["max_iter"]:
                return
            if not settings["line_search_fn"]:
                loss, gradient = problem.evaluate()
            stalled = state["move"].abs().max().item() <= tiny or abs(loss - before) < tiny
            if stalled or problem.evaluations >= settings["max_eval"]:
                return


class _Problem:
    """The parameters as one vector."""

    def __init__(self, parameters: list[Tensor], closure: Callable[[], Any]) -> None:
        self.parameters, self._closure = parameters, closure
        self._watchers = {"recorders": local.state.recorders, "pack": local.state.pack}
        self.evaluations = 0
        self.first_loss: Any = None

    def evaluate(self) -> Evaluation:
        with changed_state(**self._watchers), enable_grad():
            loss = self._closure()
        if not self.evaluations:
            self.first_loss = loss
        self.evaluations += 1
        parts = [p.new_zeros(p.shape) if p.grad is None else p.grad for p in self.parameters]
        return float(loss), parameters_to_vector(parts)

    def position(self) -> Tensor:
        return parameters_to_vector(self.parameters)

    def move_to(self, position: Tensor) -> None:
        vector_to_parameters(position, self.parameters)


def _history(state: dict[str, Any], gradient: Tensor, settings: dict[str, Any]) -> list[Any]:
    """Recent (move, change of gradient, their product), with the last step's added."""
    history: list[Any] = state.setdefault("history", [])
    if "move" in state:
        change = gradient - state["gradient"]
        curvature = change.dot(state["move"]).item()
        if curvature > _LEAST_CURVATURE:
            history.append((state["move"], change, curvature))
            del history[: -settings["history_size"]]
    return history


def _times_inverse_hessian(vector: Tensor, history: list[Any]) -> Tensor:
    """The two-loop recursion."""
    weights = []
    for move, change, curvature in reversed(history):
        weights.append(move.dot(vector) / curvature)
        vector = vector - weights[-1] * change
    if history:
        _, change, curvature = history[-1]
        vector = vector * (curvature / change.dot(change))
    for (move, change, curvature), weight in zip(history, reversed(weights)):
        vector = vector + (weight - change.dot(vector) / curvature) * move
    return vector


def _search(problem: _Problem, move: Tensor, here: Evaluation) -> tuple[Tensor, Evaluation]:
    """A multiple of `move` that meets the strong Wolfe conditions, or else the best one tried."""
    import numpy as np
    from scipy.optimize import line_search

    start, tried = problem.position(), {0.0: here}

    def at(multiple: Any) -> Evaluation:
        multiple = float(multiple[0])
        if multiple not in tried:
            problem.move_to(start + move * multiple)
            tried[multiple] = problem.evaluate()
        return tried[multiple]

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*line search")  # near a minimum, rounding decides
        found, *_ = line_search(
            lambda multiple: at(multiple)[0],
            lambda multiple: np.array([at(multiple)[1].dot(move).item()]),
            np.zeros(1),
            np.ones(1),
        )
    best = min(tried, key=lambda each: tried[each][0]) if found is None else float(found)
    return move * best, at([best])
