import numpy as np
import pytest

from tests.support.needs import need_module


class Runtime:
    """ONNX's checker and ONNX Runtime."""

    def __init__(self):
        self.onnx, self.onnxruntime = need_module("onnx"), need_module("onnxruntime")

    def load(self, content):
        model = self.onnx.load_from_string(content)
        self.onnx.checker.check_model(model, full_check=True)
        return model

    def session(self, content):
        options = self.onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        return self.onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])

    def run(self, content, *inputs):
        """The outputs by name, for inputs in the model's order."""
        graph, session = self.load(content).graph, self.session(content)
        arrays = [x.detach().cpu().numpy() if hasattr(x, "detach") else x for x in inputs]
        feed = {each.name: np.array(x) for each, x in zip(graph.input, arrays, strict=True)}
        return dict(zip([each.name for each in graph.output], session.run(None, feed)))


@pytest.fixture(scope="session")
def runtime():
    return Runtime()
