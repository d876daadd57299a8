from tests.ops.table import Row, exactly, positive, real

ROWS = [Row("relu-at-0", lambda T, x: x.relu(), exactly([-1, 0, 1]), smooth=False)]
for names, data in [("square exp tanh sigmoid relu", real), ("sqrt log", positive)]:
    for name in names.split():
        ROWS += [
            Row(name, lambda T, x, name=name: getattr(T, name)(x), data(2, 3)),
            Row(f"{name}-0d", lambda T, x, name=name: getattr(x, name)(), data()),
        ]
