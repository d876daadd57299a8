"""Rows of the op table that call `nn.functional`."""

from tests.ops.table import Data, Row


def row(name, *arguments, smooth=True, **keywords):
    """A row that calls the function named before the first "-". Each `Data` becomes a tensor."""
    data = [each for each in (*arguments, *keywords.values()) if isinstance(each, Data)]

    def call(T, *tensors):
        remaining = iter(tensors)

        def filled(each):
            return next(remaining) if isinstance(each, Data) else each

        function = getattr(T.nn.functional, name.split("-")[0])
        given = [filled(each) for each in arguments]
        return function(*given, **{k: filled(v) for k, v in keywords.items()})

    return Row(f"F.{name}", call, *data, smooth=smooth)


def squared(rows, *names):
    """These rows with their result squared, so that their backward ops are differentiated too."""

    def square(each):
        def call(T, *tensors):
            return each.run(T, tensors)[0].square()

        return Row(f"{each.name}-squared", call, *each.data)

    by_name = {each.name: each for each in rows}
    return [square(by_name[f"F.{name}"]) for name in names]
