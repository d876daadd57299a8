from tests.ops.table import Row, real

WEIGHTS = (real(8, 3), real(8, 2))
BIASES = (real(8), real(8))


def calling(kind, *arguments):
    """A function of the input, the two parts of the state and the layer's parameters."""

    def function(T, x, hidden, cell, *parameters):
        layer = getattr(T.nn, kind)(*arguments)
        names = [name for name, _ in layer.named_parameters()]
        found = T.func.functional_call(layer, dict(zip(names, parameters)), (x, (hidden, cell)))
        return found if kind == "LSTMCell" else (found[0], *found[1])

    return function


ROWS = [
    Row("lstm_cell", calling("LSTMCell", 3, 2), real(2, 3), *[real(2, 2)] * 2, *WEIGHTS, *BIASES),
    Row("lstm_cell-unbatched", calling("LSTMCell", 3, 2, False), real(3), *[real(2)] * 2, *WEIGHTS),
    Row("lstm", calling("LSTM", 3, 2), real(2, 2, 3), *[real(1, 2, 2)] * 2, *WEIGHTS, *BIASES),
]
