import numpy as np
import pytest

import adept
from tests.cases.on_device import OnDevice
from tests.ops.table import to_numpy
from tests.support import scenarios

NAMES = [
    "neuron", "nan_gradient", "vanishing", "missing_gradients", "transformer", "recurrent",
    "scalar_mlp",
]  # fmt: skip


def test_every_scenario_is_listed():
    functions = {name for name, value in vars(scenarios).items() if callable(value)}
    assert functions - {"noise", "make_transformer"} == set(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_runs_as_in_pytorch(name, torch, device):
    adept.manual_seed(0)
    loss, model = getattr(scenarios, name)(OnDevice(device))
    loss.backward()
    assert str(loss.device) == device

    def load_our_weights(module, args):
        if list(module.state_dict()) == list(model.state_dict()):
            state = {k: torch.tensor(to_numpy(v)) for k, v in model.state_dict().items()}
            module.load_state_dict(state)

    hook = (lambda *_: None) if model is None else load_our_weights
    with torch.nn.modules.module.register_module_forward_pre_hook(hook):
        expected, reference = getattr(scenarios, name)(torch)
    expected.backward()
    np.testing.assert_allclose(loss.item(), expected.item(), rtol=1e-4, atol=1e-6)
    for key, parameter in () if model is None else model.named_parameters():
        grad = reference.get_parameter(key).grad
        assert (parameter.grad is None) == (grad is None), key
        if grad is not None:
            scale = np.abs(np.nan_to_num(to_numpy(grad))).max()
            np.testing.assert_allclose(to_numpy(parameter.grad), to_numpy(grad), atol=1e-3 * scale)
