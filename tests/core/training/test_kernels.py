import pytest
import torch
from torch.nn import functional

from recap.core.training import kernels
from recap.core.training.devices import autocast, default_device


def values_and_gradients(function, *inputs):
    output = function(*inputs)
    return [output, *torch.autograd.grad((output * torch.linspace(-1, 1, output.shape[-1])).sum(), inputs)]


@pytest.mark.parametrize("precision", ["fp32", "fast"])
def test_linear_equals_torchs(monkeypatch, precision):
    monkeypatch.setattr(kernels, "prefers_onednn", torch.backends.mkldnn.is_available)
    monkeypatch.setattr(kernels, "_WORTH_ONEDNN", 1)
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((3, 5, 8), (6, 8), (6,))]
    with autocast(precision, inputs[0].device):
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


@torch.no_grad()
def test_a_few_rows_multiplied_from_the_right_equal_torchs(monkeypatch):
    monkeypatch.setattr(kernels, "prefers_onednn", lambda: False)
    monkeypatch.setattr(kernels, "_WORTH_PACKING", 1)
    torch.manual_seed(0)
    layer, inputs = kernels.Linear(8, 6).eval(), torch.randn(8, 4, 8)
    torch.testing.assert_close(layer(inputs), functional.linear(inputs, layer.weight, layer.bias))


@pytest.mark.parametrize("beams", [1, 4, 16])
@torch.no_grad()
def test_attention_in_a_search_equals_torchs(beams):
    torch.manual_seed(0)
    queries, keys, values = (torch.randn(2, 3, length, 4) for length in (beams, 7, 7))
    mask = (torch.arange(7) < torch.tensor([[3], [7]]))[:, None, None]
    ours = kernels.attend(queries, kernels.for_search(keys), values, kernels.additive(mask, torch.float32))
    torch.testing.assert_close(ours, functional.scaled_dot_product_attention(queries, keys, values, mask))


def test_a_large_dropout_mask_has_its_rate_and_follows_the_seed():
    inputs = torch.ones(3, kernels._WORTH_OWN_MASK // 2 + 1, requires_grad=True)
    torch.manual_seed(0)
    first, second = (kernels.dropout(inputs, 0.2) for _ in range(2))
    assert first.unique().tolist() == [0, 1.25]
    assert (first == 0).float().mean() == pytest.approx(0.2, abs=0.002)
    assert (first + second == 0).float().mean() == pytest.approx(0.2**2, abs=0.001)
    assert torch.equal(*torch.autograd.grad(first.sum(), inputs), first)
    torch.manual_seed(0)
    assert torch.equal(kernels.dropout(inputs, 0.2), first)


def test_attention_is_kept_from_cudnn():
    torch.backends.cuda.enable_cudnn_sdp(True)
    default_device()
    assert not torch.backends.cuda.cudnn_sdp_enabled()
