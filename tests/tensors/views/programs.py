"""Random programs of views and writes, as lines of Python that run on adept and on PyTorch."""

import itertools
import random

import numpy as np

import adept

SHAPES = [(), (4,), (3, 4), (4, 4), (2, 3, 4), (3, 1, 2)]


class Author:
    """Writes one line at a time, looking at the shapes that PyTorch's run has reached."""

    def __init__(self, seed, scope):
        self.random, self.scope = random.Random(seed), scope
        self.names, self.numbers = [], itertools.count()

    def start(self):
        for number in range(3):
            shape = self.random.choice(SHAPES)
            yield f"{self.new_name()} = {'data' if number == 2 else 'leaf'}({shape}) * 1"

    def new_name(self):
        self.names.append(f"t{next(self.numbers)}")
        return self.names[-1]

    def line(self):
        self.names = [name for name in self.names if name in self.scope]
        name = self.random.choice(self.names + self.names[-3:])
        shape = tuple(self.scope[name].shape)
        kind = self.random.choices(
            [self.view, self.copy, self.write, self.quiet_write, self.reshape, self.use],
            [8, 2, 8, 2, 1, 2],
        )[0]
        return kind(name, shape)

    def key(self, shape, advanced):
        choice, items = self.random.choice, []
        for size in shape[: self.random.randint(0, len(shape))]:
            options = [":", "1:", ":-1", "::2", "None, :"]
            if size:
                options += [str(self.random.randrange(-size, size))] * 3
            if size and advanced and self.random.random() < 0.4:
                picked = self.random.sample(range(size), self.random.randint(1, size))
                options = [str(picked), f"mask({[at in picked for at in range(size)]})"]
                advanced = False
            items.append(choice(options))
        return ", ".join(items) or "..."

    def dim(self, shape):
        return self.random.randrange(len(shape) or 1)

    def view(self, name, shape):
        a, b = self.dim(shape), self.dim(shape)
        options = [f"[{self.key(shape, False)}]"] * 4 + [
            f".transpose({a}, {b})",
            f".movedim({a}, {b})",
            f".unsqueeze({a})",
            ".squeeze()",
            ".reshape(-1)",
            ".view(-1)",
            f".reshape({shape[::-1]})",
            f".flatten({a})",
            ".ravel()",
            ".contiguous()",
            f".expand({(1, *shape)})",
            ".detach()",
            ".data",
        ]
        if shape and shape[a]:
            options += [f".narrow({a}, 1, {shape[a] - 1})", f".select({a}, -1)"]
        if shape and shape[a] > 1:
            options.append(f".unfold({a}, 2, 2)")
        if a != b:
            options += [f".diagonal({self.random.randint(-1, 1)}, {a}, {b})"] * 2
        return f"{self.new_name()} = {name}{self.random.choice(options)}"

    def copy(self, name, shape):
        # `fresh` makes PyTorch's result contiguous, as ours always counts as.
        how = self.random.choice([".clone()", " * 2", f"[{self.key(shape, True)}]", ".flip([])"])
        return f"{self.new_name()} = fresh({name}{how})"

    def source(self, shape):
        alike = [name for name in self.names if tuple(self.scope[name].shape) == shape]
        options = ["0.5", f"leaf({shape})", f"leaf({shape[1:]})", f"data({shape})"]
        return self.random.choice(options + [f"own({name})" for name in alike[-3:]])

    def write(self, name, shape):
        key = self.key(shape, True)
        part = tuple(eval(f"{name}.detach()[{key}]", self.scope).shape)
        return self.random.choice(
            [
                f"{name}[{key}] = {self.source(part)}",
                f"{name}[{key}] = {self.source(part)}",
                # `name[key] += source`, with a pause for `Run.execute`'s reason.
                f"p = {name}[{key}]; p += {self.source(part)}; {name}.grad_fn; "
                f"{name}[{key}] = p; del p",
                f"{name}.mul_({self.source(shape)})",
                f"{name}.sub_({self.source(shape)})",
                f"{name}.copy_(leaf({shape}))",
                f"{name}.fill_(0.25)",
                f"{name}.data[{key}] = data({part})",
                f"{name}.detach().add_(1)",
            ]
        )

    def quiet_write(self, name, shape):
        return f"with T.no_grad(): {self.write(name, shape)}"

    def reshape(self, name, shape):
        a, b = self.dim(shape), self.dim(shape)
        return f"{name}." + self.random.choice(
            ["squeeze_()", f"unsqueeze_({a})", f"transpose_({a}, {b})"]
        )

    def use(self, name, shape):
        """Read the tensor now, in a way that saves its values, and NumPy takes a look."""
        return f"terms.append(({name} * leaf({shape})).sum()); look({name})"


class SharingAuthor(Author):
    """Also passes memory to and from NumPy, and writes to it there."""

    def __init__(self, seed, scope):
        super().__init__(seed, scope)
        self.arrays = []

    def line(self):
        if self.random.random() < 0.65:
            return super().line()
        self.names = [name for name in self.names if name in self.scope]
        kinds = [self.export, self.fresh_array]
        if self.arrays:
            kinds += [self.adopt, self.slice_array, self.drop, *[self.write_array] * 3]
        return self.random.choice(kinds)()

    def new_array(self):
        self.arrays.append(f"a{next(self.numbers)}")
        return self.arrays[-1]

    def export(self):
        how = self.random.choice(["{}.numpy()", "np.asarray({})", "np.from_dlpack({})"])
        return f"{self.new_array()} = " + how.format(f"{self.random.choice(self.names)}.detach()")

    def fresh_array(self):
        return f"{self.new_array()} = np.array(data({self.random.choice(SHAPES)}).tolist())"

    def adopt(self):
        how = self.random.choice(["from_numpy", "as_tensor", "from_dlpack"])
        return f"{self.new_name()} = T.{how}({self.random.choice(self.arrays)})"

    def part_of_array(self):
        name = self.random.choice(self.arrays)
        return f"{name}[{self.key(self.scope[name].shape, False).replace('...', 'None')}, ...]"

    def slice_array(self):
        part = self.part_of_array() + self.random.choice(["", ".T"])
        return f"{self.new_array()} = {part}"

    def write_array(self):
        return f"{self.part_of_array()} += {self.random.randint(1, 4) / 4}"

    def drop(self):
        name = self.arrays.pop(self.random.randrange(len(self.arrays)))
        return f"looks.append({name}.copy()); del {name}"


class Run:
    """The variables of one program, on one library."""

    def __init__(self, T, device="cpu"):
        self.T, self.leaves, self.terms, self.looks = T, [], [], []
        rng, ours = np.random.default_rng(0), T is adept

        def data(shape):
            return T.tensor(np.asarray(rng.uniform(0.5, 1.5, shape)), device=device)

        def leaf(shape):
            self.leaves.append(data(shape).requires_grad_())
            return self.leaves[-1]

        def look(tensor):
            self.looks.append(tensor.detach().cpu().numpy().copy())

        def fresh(tensor):
            return tensor.clone() if ours else tensor.clone(memory_format=T.contiguous_format)

        self.scope = {
            "T": T,
            "np": np,
            "looks": self.looks,
            "data": data,
            "leaf": leaf,
            "look": look,
            "fresh": fresh,
            # PyTorch gives no fixed result when what it writes overlaps where it writes.
            "own": (lambda tensor: tensor) if ours else T.clone,
            "mask": lambda flags: T.tensor(flags, device=device),
            "terms": self.terms,
        }

    def execute(self, line):
        if self.T is not adept:
            # Until asked for its history, PyTorch may take a view of a written tensor for a leaf.
            for variable in self.scope.values():
                getattr(variable, "grad_fn", None)
        exec(line, self.scope)

    def finish(self, names, create_graph):
        """Everything that can be compared: values, snapshots, and one or two derivatives."""
        tensors = [self.scope[name] for name in names]
        data = self.scope["data"]
        loss = sum(self.terms) + sum((t * t * data(tuple(t.shape))).sum() for t in tensors)
        found = list(tensors)
        for higher in [True, False] if create_graph else [False]:
            loss = loss + sum((leaf**3).sum() for leaf in self.leaves)
            gradients = self.T.autograd.grad(loss, self.leaves, create_graph=higher)
            loss = sum((gradient * data(tuple(gradient.shape))).sum() for gradient in gradients)
            found += gradients
        return self.looks + [tensor.detach().cpu().numpy() for tensor in found]


def written_by_pytorch(torch, seed, length, create_graph, author=Author):
    """A program, as (line, whether it must raise) pairs; its tensors; and PyTorch's results."""
    run = Run(torch)
    author, program = author(seed, run.scope), []
    # With copies saved, PyTorch too lets a tensor be written to after an op has used it.
    with torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach().clone(), lambda t: t):
        for line in author.start():
            run.execute(line)
            program.append((line, False))
        for _ in range(length):
            line = author.line()
            try:
                run.execute(line)
                program.append((line, False))
            except RuntimeError:
                assert ".view(-1)" in line, line
                program.append((line, True))
        names = [name for name in author.names if name in run.scope]
        return program, names, run.finish(names, create_graph)
