"""Terms of the loss that teach nothing: they have no gradient, or compare a thing with itself."""

from __future__ import annotations

from adept.backend.base import HostArray
from adept.diagnosis.case import Case, size
from adept.diagnosis.cuts import cut_by
from adept.diagnosis.wording import located
from adept.records.findings import Evidence, Report, Suspicion, report
from adept.records.ops import Role
from adept.records.tables import Call, Value

_SUMS = ("add", "sub", "neg", "sum", "mean", "stack", "clone", "cast")
_ROWWISE = (
    "softmax",
    "log_softmax",
    "logsumexp",
    "sum",
    "mean",
    "norm",
    "detach",
    "data",
    "normalize",
)
_OF_TWO = ("_loss", "kl_div", "cosine_similarity")
_HINGES = ("relu", "clamp", "maximum", "minimum", "where", "masked_fill", "hardtanh", "softplus")
_NO_GRADIENT = "A term of the loss has no gradient"
_MOST_VALUES, _MOST_TERMS, _MOST_HISTORY = 200, 16, 400


def find_idle_terms(case: Case) -> list[Report | Suspicion]:
    found: list[Report | Suspicion | None] = []
    for term, total in _terms(case):
        found.append(_check_zero(case, term))
        if found[-1] is None and total is not None and not term.requires_grad:
            found.append(_check_constant(case, term))
    return [each for each in (*found, _check_escapes(case)) if each is not None]


def _terms(case: Case) -> list[tuple[Value, Call | None]]:
    """The scalars of which the loss is a weighted sum, each with the call that adds it."""
    terms: dict[object, tuple[Value, Call | None]] = {}
    queue: list[tuple[Value, Call | None]] = [(root, None) for root in case.record.roots]
    for value, total in queue:
        call = case.maker(value)
        if call is None or len(queue) > _MOST_VALUES:
            continue
        parts = [*call.tensors()]
        is_weighted = call.op.name in ("mul", "div") and len(parts) == 1
        is_stacked = any(getattr(case.maker(x), "op", call.op).name == "stack" for x in parts)
        if is_weighted and any(x == 0 for x in call.inputs if type(x) is not Value):
            continue  # switched off on purpose, as in a warm-up
        if (is_weighted or call.op.name in _SUMS) and (
            is_stacked or all(size(x) == 1 for x in parts)
        ):
            queue += [
                (x, call if len(parts) > 1 and call in case.step_of else total) for x in parts
            ]
        elif size(value) == 1:
            terms.setdefault((call.site, call.op.name), (value, total))
    return list(terms.values())[:_MOST_TERMS]


def _check_zero(case: Case, term: Value) -> Report | Suspicion | None:
    calls: list[Call] = []
    sources, queue = [], [term]
    for value in queue:
        call = case.maker(value)
        if call is not None and call.op.name in _HINGES and not _floors_a_length(case, call):
            return None  # a limit that is kept gives 0 too
        if call is None or not _is_weightless(call) or len(calls) > _MOST_TERMS * 2:
            sources += [value] * (size(value) > 1)
        else:
            calls.append(call)
            queue += [x for x in dict.fromkeys(call.tensors()) if x not in queue]
    pairs = [c for c in calls if c.op.name == "sub" or c.op.is_a(Role.LOSS)]
    likenesses = [c for c in calls if c.op.name in ("mul", "cosine_similarity")] if pairs else []
    comparison = next((c for c in (*pairs, *likenesses) if len([*c.tensors()]) > 1), None)
    # PyTorch's call lists a tensor only once, however often it is given.
    comparison = comparison or next((c for c in calls if c.op.name.endswith(_OF_TWO)), None)
    if comparison is None or not 0 < len(sources) < 3:
        return None
    if not all(map(size, comparison.tensors())):
        return None
    seen, rounding = (
        case.summary(term),
        1e-6 * (comparison not in pairs or any("log" in c.op.name for c in calls)),
    )
    if seen is None or not seen.is_finite or abs(seen.mean) > rounding:
        return None
    first, last = (case.summary(each) for each in (sources[0], sources[-1]))
    if first is None or last is None or first.norm != last.norm or not _rows_differ(first.grid):
        return None
    names = " and ".join(dict.fromkeys(map(case.name, sources)))
    how = f"{names} with itself" if len(sources) == 1 else f"{names}, which are equal"
    detail = (
        f"{comparison.op.name}{{at}} compares {how}, so {case.name(term)} is 0 and teaches "
        "nothing. Check which tensors it is given."
    )
    found = case.blame("zero_term", comparison, "A term of the loss is always 0", detail, [term])
    # A copy that was taken a moment ago, as of a policy or a teacher, parts from it later.
    is_copy = len(sources) > 1 or any(call.op.is_a(Role.DETACH) for call in calls)
    return Suspicion(found) if is_copy else found


def _floors_a_length(case: Case, call: Call) -> bool:
    maker = case.maker(next(call.tensors()))
    return maker is not None and maker.op.name in ("norm", "sqrt")


def _is_weightless(call: Call) -> bool:
    op = call.op
    return bool([*call.tensors()]) and (
        op.elementwise or op.name in _ROWWISE or op.name.endswith(_OF_TWO) or op.is_a(Role.LOSS)
    )


def _rows_differ(grid: HostArray) -> bool:
    return bool((grid != grid[:1]).any()) if len(grid) > 1 else bool((grid != grid[0, 0]).any())


def _check_constant(case: Case, term: Value) -> Report | None:
    """A term that is made from what the loss trains, by way of a cut."""
    learning = {leaf.key for leaf in case.leaves}
    cuts: dict[Value, Call | None] = {term: None}
    queue, culprit = [term], None
    for value in queue:
        call, cut = case.maker(value), cuts[value]
        if cut is not None and (value in case.arrivals or value.key in learning):
            if size(value) == 1 and call in case.step_of:
                return None  # it only sets what the loss reads, as in `a + (b - a).detach()`
            culprit = culprit or cut
        elif call is not None and call.order > case.facts.horizon and len(queue) < _MOST_HISTORY:
            for operand in (x for x in dict.fromkeys(call.tensors()) if x not in cuts):
                is_cut = operand.requires_grad and not value.requires_grad
                cuts[operand] = call if is_cut else cut
                queue.append(operand)
    if culprit is None or _is_used_elsewhere(case, culprit):
        return None
    by = cut_by(culprit.op, culprit.site, culprit.grad_enabled, culprit).by
    detail = (
        f"{case.name(term)} is cut off by {by}{{at}}, so it changes the loss's value and teaches "
        "nothing. Compute it with ops that have a gradient, or leave it out."
    )
    return case.blame("constant_term", culprit, _NO_GRADIENT, detail, [term])


def _check_escapes(case: Case) -> Report | None:
    """A scalar that left as a Python number, on a line that adds a number or makes a term."""
    left = [x for x in case.facts.escapes if x.how != "bool" and x.value.requires_grad]
    left = [x for x in left if x.value not in case.arrivals and x.site and size(x.value) == 1]
    if not left or not case.steps:
        return None
    sites = [
        step.call.site
        for step in case.steps[:_MOST_TERMS]
        if step.call.op.name in ("add", "sub") and size(step.call.outputs[0]) == 1
        if any(isinstance(x, float) for x in step.call.inputs)
    ]
    for term, total in _terms(case):
        call = case.maker(term)
        given = call.tensors() if call and total and not term.requires_grad else ()
        sites += [value.tensor.site for value in given if value.tensor]
    lines = {(site.source.file, site.source.line) for site in sites if site}
    for value, _, site in left:
        source = case.source(site)
        if source and (source.file, source.line) in lines and _is_trained(case, value):
            evidence = Evidence(
                _NO_GRADIENT,
                f"{case.name(value)} is turned into a plain Python number{located(source)}. "
                "That adds to the loss's value, but no gradient flows back through it. Add the "
                "tensor itself, with no .item() or float(); for a list of them, use stack.",
                values=[value],
            )
            return report("constant_term", evidence, source=source, names=case.names([value]))
    return None


def _is_trained(case: Case, value: Value) -> bool:
    """Whether it is made from what the loss trains, and is no mere function of a term."""
    learning, queue = {leaf.key for leaf in case.leaves}, [value]
    for each in queue:
        if each in case.arrivals or each.key in learning:
            return size(each) > 1
        if (call := case.maker(each)) is not None and len(queue) < _MOST_HISTORY:
            queue += [x for x in call.tensors() if x.requires_grad]
    return False


def _is_used_elsewhere(case: Case, cut: Call) -> bool:
    """Whether what was cut off is also a target or a factor. Then its own term is meant."""
    made = set(cut.outputs)
    for call in case.history:
        is_twin = call.op is cut.op and call.inputs[0] is cut.inputs[0]
        if not (is_twin or any(value in made for value in call.tensors())):
            continue
        if call not in case.step_of:
            made.update(call.outputs)
        elif size(call.outputs[0]) > 1 or call.op.name not in _SUMS:
            return True
    return False
