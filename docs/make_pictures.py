"""Retakes the manual's pictures in real JupyterLab: `python -m docs.make_pictures`."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from tests.support import jupyter

IMAGES = Path(__file__).parent / "images"

SETUP = """%load_ext adept
import adept
from adept import nn
from tests.support import scenarios
adept.manual_seed(0)"""

NEURON = """x = adept.tensor(2.0)
w = adept.tensor(-0.5, requires_grad=True)
b = adept.tensor(1.4, requires_grad=True)
z = w * x + b
h = z.tanh()
out = h * w
%backward out"""

NAN = """class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 8))
        self.head = nn.Linear(8, 1)

    def forward(self, x):
        h = self.encoder(x)
        h = h * (h > 0)
        r = h.sqrt()
        return self.head(r).mean()

x = adept.randn(5, 4)
loss = Net()(x)
%backward loss"""

TRANSFORMER = "loss, model = scenarios.transformer(adept, blocks=6)\n%backward loss"

# name: (cell, step)
PICTURES = {"neuron": (NEURON, 4), "nan": (NAN, 3), "transformer": (TRANSFORMER, 66)}


def main() -> None:
    IMAGES.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        jupyter.Server(folder) as server,
        jupyter.chromium() as browser,
    ):
        lab = jupyter.Notebook(browser, server, width=1440, height=1400, scale=1.5)
        lab.run(SETUP)
        for name, (cell, step) in PICTURES.items():
            view = lab.view(cell)
            view.focus()
            for _ in range(step):
                lab.page.keyboard.press("ArrowRight")
                lab.page.wait_for_timeout(50)
            lab.page.wait_for_timeout(1000)  # for the gradient to finish travelling
            view.screenshot(path=IMAGES / f"{name}.png")
        lab.run("adept.viz.graph(out).save_steps('slides')")
        shutil.copy(Path(folder, "slides", "step-04.svg"), IMAGES / "slide.svg")
        lab.close()


if __name__ == "__main__":
    main()
