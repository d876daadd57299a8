"""A PyTorch tensor in each place of the public interface that takes a tensor."""

import inspect
import re
import sys

import pytest

import adept
from adept import nn
from tests.api.listing import public_things
from tests.nn.test_layers import LAYERS, vocabulary
from tests.ops.table import load_rows

# These take either framework's tensors, or are only the engine's hooks.
LEFT_OUT = re.compile(
    r"adept\.(viz|pytorch|diagnos|tracing|Pass|Stepper|capture|compare|check_gr|why_no)|.*dual_level"
)
# What the tables of ops and layers do not call, in the words of the latter.
MORE = """
v = x(2); p = unit(2); n = ids(2, 2).double(); D = adept.distributions; A = adept.autograd
for d in D.Normal(v, p), D.Uniform(-p, p + 1), D.Exponential(p): d.log_prob(p), d.cdf(p), d.icdf(p)
for d in D.Laplace(v, p), D.Gamma(p, p), D.Beta(p, p), D.Independent(D.Normal(v, p), 1): d.log_prob(p)
for d in D.Poisson(p), D.Binomial(n + 1, p), D.Binomial(2, logits=v): d.log_prob(n)
for kind in D.Bernoulli, D.Categorical: kind(p).log_prob(n), kind(logits=v)
D.Multinomial(2, p).log_prob(n * 0 + 1), D.Multinomial(2, logits=v)
for k in "covariance_matrix", "precision_matrix", "scale_tril": D.MultivariateNormal(v, **{k: p.diag()}).log_prob(v)
for f in "jvp", "vjp", "hvp", "vhp": getattr(A.functional, f)(adept.sum, v[0], p[0])
A.functional.jacobian(adept.sum, v), A.functional.hessian(adept.sum, v)
A.grad(v + 1, v, p), A.backward(v + 1, p, inputs=v), (v + 1).backward(p, inputs=[v])
A.gradcheck(adept.sin, v), A.gradgradcheck(adept.sin, v, p)
adept.func.vjp(adept.sin, v), adept.func.jvp(adept.sin, (v,), (p,))
nn.utils.clip_grad_norm_([v], 1), nn.utils.clip_grad_value_([v], 1)
nn.utils.vector_to_parameters(p, [x(2)]), nn.utils.parameters_to_vector([v])
adept.utils.data.WeightedRandomSampler(p, 2), adept.set_rng_state(adept.get_rng_state())
adept.Generator().set_state(adept.get_rng_state())
nn.ParameterList([v]), nn.Embedding(2, 1, _weight=x(2, 1)), nn.EmbeddingBag(2, 1, _weight=x(2, 1))
adept.normal(v, p), adept.normal(v, 1.0), adept.normal(0.0, p), p.bernoulli_(unit(2))
adept.rand(2, out=unit(2)), adept.randn(2, out=unit(2)), adept.randint(2, (2,), out=ids(2, 2))
for f in "and", "or", "xor", "left_shift", "right_shift": getattr(adept, "bitwise_" + f)(ids(2, 2), ids(2, 2), out=ids(2, 2))
adept.histogram(v, adept.arange(3.0).double(), weight=p), adept.xlogy(v, p), adept.special.xlog1py(v, p)
adept.tensordot(v, p, adept.tensor(1)), adept.Variable(v) + adept.Variable(p), adept.amp.GradScaler("cpu").update(p[0])
p[0].new_full((2,), p[0]), adept.full((2,), p[0]), adept.full_like(p, p[0]), adept.arange(p[0], p[0] + 2, p[1]), adept.fill_(unit(2), p[0])
adept.linspace(p[0], p[1], 2), adept.logspace(p[0], p[1], 2), adept.tensor_split(v, adept.tensor([1, 1])), nn.ReLU().to(v)
F.ctc_loss(x(2, 2, 2), ids(1, 2, 1) + 1, ids(1, 2) + 2, ids(1, 2) + 1), pack(x(2, 2), ids(1, 2) + 1)
nn.EmbeddingBag(2, 2, mode="sum").double()(ids(2, 2), ids(1, 1), p), nn.ParameterDict([("a", v)])
nn.Transformer(2, 1, 1, 1, 2).double()(x(2, 2), x(2, 2), *[mask(2, 2)] * 3, *[mask(2)] * 3)
from adept.nn.utils import prune; new = lambda: nn.Linear(2, 2); s = adept.ones(2, 2)
prune.custom_from_mask(new(), "weight", s), prune.l1_unstructured(new(), "weight", 1, s), prune.ln_structured(new(), "weight", 1, 2, 0, s)
nn.LazyLinear(2).double()(v), nn.RNN(2, 2).double()(x(1, 2), x(1, 2)), nn.RNNCell(2, 2).double()(v, v)
F.multi_margin_loss(x(2, 2), ids(2, 2), weight=p), F.embedding_bag(ids(2, 2), x(2, 2), ids(1, 1), mode="sum", per_sample_weights=p)
""".strip().splitlines()  # noqa: E501


def public_functions():
    """By the code that runs, each function with its name and whether it is only a method."""
    found = {}
    for path, thing in sorted(public_things(), key=lambda pair: inspect.isclass(pair[1])):
        members = {path: thing}
        if inspect.isclass(thing):
            names = [n for n in vars(thing) if n[0] != "_" or n.endswith("__")]
            members = {f"{path}.{name}": vars(thing)[name] for name in names}
        for name, member in members.items():
            function = getattr(member, "__func__", member)
            if inspect.isfunction(function) and not LEFT_OUT.match(name):
                is_method = inspect.isclass(thing) and not isinstance(member, staticmethod)
                kin = found.setdefault(inspect.unwrap(function).__code__, {})
                kin.setdefault(function, (name, is_method))
    return found


def swaps(value, convert):
    """Each way to convert one of the tensors in `value`."""
    if isinstance(value, adept.Tensor):
        yield convert(value)
    elif type(value) in (list, tuple):
        for at, item in enumerate(value):
            for other in swaps(item, convert):
                yield type(value)([*value[:at], other, *value[at + 1 :]])


def real_calls(functions):
    """By code, the arguments of a call for each choice of which ones are tensors."""
    seen = {code: {} for code in functions}

    def note(frame, event, _):
        if event == "call" and frame.f_code in seen:
            given = dict(frame.f_locals)
            places = [name for name, value in given.items() if any(swaps(value, id))]
            seen[frame.f_code].setdefault((*places, type(given.get("self"))), given)

    names = vocabulary(adept, "cpu", []) | {"adept": adept, "F": nn.functional}
    rows = [row for row in load_rows() if not row.function.__module__.endswith("devices")]
    sys.setprofile(note)
    try:
        for row in rows:
            row.run(adept, [adept.tensor(array) for array in row.arrays()])
        for construct, call in (line.split(" | ") for line in LAYERS):
            eval(f"nn.{construct}.double()({call})", names)
        for line in MORE:
            exec(line, names)
    finally:
        sys.setprofile(None)
    return {code: list(calls.values()) for code, calls in seen.items()}


def made_up(parameter):
    kind = str(parameter.annotation)
    if re.search(r"\b(Tensor|Operand)\b", kind) and "Callable" not in kind:
        several = parameter.kind is parameter.VAR_POSITIONAL or re.match(r"\w+\[Tensor", kind)
        return [adept.eye(2)] if several else adept.eye(2)
    return None


def placeholder(parameter):
    if parameter.default is not parameter.empty:
        return parameter.default
    usual = {parameter.VAR_POSITIONAL: (), parameter.VAR_KEYWORD: {}}.get(parameter.kind, 1)
    return usual if (tensor := made_up(parameter)) is None else tensor


def error_of(function, signature, arguments):
    if function.__name__ == "__init__" and arguments["self"] is not None:
        arguments = arguments | {"self": object.__new__(type(arguments["self"]))}
    bound = inspect.BoundArguments(signature, arguments)
    try:
        function(*bound.args, **bound.kwargs)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def trials(convert):
    """Each place, with the errors that adept's tensor and the converted one give there."""
    functions = public_functions()
    for code, real in real_calls(functions).items():
        for function, (path, is_method) in functions[code].items():
            signature = inspect.signature(function)
            parameters = list(signature.parameters.values())
            invented = {each.name: placeholder(each) for each in parameters}
            invented |= {"self": None} if path.endswith("__init__") else {}
            calls = [invented | {k: v for k, v in given.items() if k in invented} for given in real]
            for parameter in parameters[is_method:]:
                name = parameter.name
                samples = [given for given in calls if any(swaps(given[name], id))]
                guess = (calls or [invented])[0] | {name: made_up(parameter)}
                for given in samples or [guess]:
                    for other in swaps(given[name], convert):
                        theirs = error_of(function, signature, given | {name: other})
                        if theirs and "PyTorch Tensor" in theirs:
                            yield f"{path}({name})", None, theirs
                        else:
                            yield f"{path}({name})", error_of(function, signature, given), theirs


@pytest.mark.filterwarnings("ignore")
def test_it_works_or_the_error_says_whose_it_is(torch):
    found = list(
        trials(
            lambda x: torch.from_numpy(x.float().numpy().copy()).to(getattr(torch, x.dtype.name))
        )
    )
    assert len(found) > 1200
    obscure = {
        at: error
        for at, ours, error in found
        if not ours and error and "PyTorch Tensor" not in error
    }
    assert not obscure
