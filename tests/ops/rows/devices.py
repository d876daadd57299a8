from tests.ops.table import Row, real


def there_and_back(T, x):
    other = x.cpu() if x.is_cuda else x.cuda()
    return (other * other).to(x.device)


ROWS = [
    Row(f"transfer-{name}", there_and_back, real(*shape), oracle=lambda T, x: x * x)
    for name, shape in {"matrix": (2, 3), "0d": (), "empty": (0, 2)}.items()
]
ROWS += [
    Row("transfer-0d-operand", lambda T, x, s: x * s.cpu(), real(3), real()),
    Row(
        "transfer-view",
        lambda T, x: x.T[1:].cuda().cpu().to(x.device),
        real(2, 3),
        oracle=lambda T, x: x.T[1:],
    ),
]
