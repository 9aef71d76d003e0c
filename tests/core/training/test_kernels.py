import pytest
import torch
from torch.nn import functional

from recap.core.training import kernels
from recap.core.training.devices import autocast


def values_and_gradients(function, *inputs):
    output = function(*inputs)
    return [output, *torch.autograd.grad((output * torch.linspace(-1, 1, output.shape[-1])).sum(), inputs)]


def test_linear_equals_torchs(monkeypatch):
    monkeypatch.setattr(kernels, "prefers_onednn", torch.backends.mkldnn.is_available)
    monkeypatch.setattr(kernels, "_WORTH_ONEDNN", 1)
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((3, 5, 8), (6, 8), (6,))]
    ours, theirs = (values_and_gradients(function, *inputs) for function in (kernels.linear, functional.linear))
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("causal", [False, True])
def test_attention_equals_torchs(monkeypatch, causal):
    torch.manual_seed(0)
    inputs = [torch.randn(2, 3, 5, 4, requires_grad=True) for _ in range(3)]
    mask = None if causal else (torch.arange(5) < torch.tensor([[3], [5]]))[:, None, None]
    theirs = values_and_gradients(lambda *qkv: functional.scaled_dot_product_attention(*qkv, mask, 0, causal), *inputs)
    monkeypatch.setattr(kernels, "_UNFUSED", torch.float32)  # In bfloat16, rounding would hide a small error.
    ours = values_and_gradients(lambda *qkv: kernels.attend(*qkv, mask, causal=causal), *inputs)
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-5), (True, 5e-2)])
def test_a_packed_weight_follows_training_and_loading(monkeypatch, bfloat16, tolerance):
    monkeypatch.setattr(kernels, "prefers_onednn", kernels.has_onednn)
    monkeypatch.setattr(kernels, "_WORTH_PACKING", 1)
    torch.manual_seed(0)
    layer, inputs = kernels.Linear(8, 6), torch.randn(3, 5, 8)

    def check():
        with torch.no_grad(), autocast("fast" if bfloat16 else "fp32", inputs.device):
            packed = layer.eval()(inputs).float()
        torch.testing.assert_close(packed, functional.linear(inputs, layer.weight, layer.bias), atol=tolerance, rtol=0)

    check()
    layer.load_state_dict(kernels.Linear(8, 6).state_dict())
    check()
    layer.train()(inputs).sum().backward()
    torch.optim.AdamW(layer.parameters(), lr=1.0, fused=True).step()
    check()
