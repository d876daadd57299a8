import pytest
import torch
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks


@pytest.fixture(autouse=True)
def _nothing_is_left_behind():
    torch.set_num_threads(1)
    before = patched()
    yield
    assert patched() == before


def patched():
    return (
        torch._C._len_torch_function_stack(),
        torch.nn.Module._call_impl,
        torch.optim.Optimizer.zero_grad,
        dict(vars(torch.autograd.profiler.record_function)),
        torch.autograd._engine_run_backward,
        "apply" in vars(torch.autograd.function._SingleLevelFunction),
        "__call__" in vars(type(torch.autograd.Variable)),
        torch.utils.weakref,
        torch.amp.GradScaler.scale,
        len(_global_optimizer_pre_hooks) + len(_global_optimizer_post_hooks),
    )
