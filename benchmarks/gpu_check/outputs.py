"""Stage 2 with its ViT, on seeded weights: the accelerator's outputs against the CPU's in fp32."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from benchmarks.workload import DRAFT_TOKENS, Workload, make_workload
from recap.core.settings.loading import load_settings
from recap.core.settings.schema import Precision
from recap.core.text.vocabulary import PAD_ID
from recap.core.training.devices import CPU, autocast, default_device, uses_bfloat16
from stage1.image_sources import LiveImages
from stage2.modeling.losses import loss_sums

_STUDIES = 4
# Of log-probabilities and of the gradient, as the norm of the error over that of the CPU's values.
_TOLERANCES = {"fp32": (5e-5, 3e-3), "bfloat16": (1e-2, 0.1)}


class _Outputs(NamedTuple):
    log_probs: Tensor
    gradient: Tensor
    drafts: list[str]


def _outputs(workload: Workload, device: torch.device, precision: Precision) -> _Outputs:
    """Without dropout, whose masks differ between devices."""
    generator, cases = workload.generator.to(device).eval(), workload.cases[:_STUDIES]
    images = LiveImages(generator.encoder)
    with autocast(precision, device):
        drafts = generator.write(cases, images)
    with autocast(precision, device):
        mixture, targets = generator.read(cases, workload.reports[:_STUDIES], images)
        loss = torch.stack(list(loss_sums(mixture, targets, gate_weight=1.0).values())).sum()
    gradients = torch.autograd.grad(loss, list(generator.parameters()), allow_unused=True)
    return _Outputs(
        replace(mixture, clamped=False).log_probs().detach()[targets != PAD_ID].cpu(),
        torch.cat([each.flatten().cpu() for each in gradients if each is not None]),
        drafts,
    )


def _error(found: Tensor, expected: Tensor) -> float:
    return float(((found - expected).square().sum() / expected.square().sum()).sqrt())


def compare_with_cpu(overrides: Sequence[str] = (), vit: dict[str, int] | None = None) -> dict[str, Any]:
    settings = load_settings("paper-mimic-cxr", [f"max_length={DRAFT_TOKENS + 1}", *overrides])
    workload, device = make_workload(settings, vit), default_device()
    expected, results = _outputs(workload, CPU, "fp32"), {}
    precisions: dict[str, Precision] = {"fp32": "fp32"}
    if uses_bfloat16("fast", device):
        precisions["bfloat16"] = "fast"
    for name, precision in precisions.items():
        found = _outputs(workload, device, precision)
        errors = _error(found.log_probs, expected.log_probs), _error(found.gradient, expected.gradient)
        same_text, (for_log_probs, for_gradient) = found.drafts == expected.drafts, _TOLERANCES[name]
        results[name] = {
            "passed": errors[0] < for_log_probs and errors[1] < for_gradient and (same_text or name != "fp32"),
            "log_prob_error": errors[0],
            "gradient_error": errors[1],
            "same_text": same_text,
        }
    return {"passed": all(each["passed"] for each in results.values()), **results}
