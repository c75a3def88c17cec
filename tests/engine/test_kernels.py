import pytest
import torch
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from taskvec.engine import kernels


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 1e-2)])
@pytest.mark.parametrize(
    "build",
    [
        lambda: torch.nn.Linear(48, 20_001),
        lambda: torch.nn.Linear(48, 70, bias=False),
        lambda: Conv1D(70, 48),
    ],
)
@pytest.mark.parametrize("rows", [1, 9, 200])
def test_a_faster_linear_map_has_the_same_values_and_gradients(
    monkeypatch, dtype, tolerance, build, rows
):
    monkeypatch.setattr(kernels, "_emulates_bfloat16", lambda: True)
    linear = build().to(dtype)
    x = torch.randn(2, rows, 48, dtype=dtype, requires_grad=True)
    found, wanted = kernels.faster_forward(linear)(x), linear(x)
    gradients = [torch.autograd.grad(y.square().sum(), x)[0] for y in (found, wanted)]
    assert found.dtype == dtype
    assert (found - wanted).norm() < tolerance * wanted.norm()
    assert (gradients[0] - gradients[1]).norm() < tolerance * gradients[1].norm()


def test_the_fused_gelu_is_the_same_function():
    gelu, x = NewGELUActivation(), torch.linspace(-8, 8, 101)
    assert torch.allclose(kernels.faster_forward(gelu)(x), gelu(x), atol=1e-6)
