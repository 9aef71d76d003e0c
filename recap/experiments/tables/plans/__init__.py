"""The runs that each kind of model's tables need (seeds and its paper's ablations), and the names of their rows."""

from collections.abc import Callable
from typing import Any

from recap.core.settings.loading import AnySettings
from recap.experiments.tables.plans.base import Plan
from recap.experiments.tables.plans.hcllm_plan import HcllmPlan
from recap.experiments.tables.plans.recap_plan import RecapPlan

_PLANS: dict[str, Callable[[Any], Plan]] = {"recap": RecapPlan, "hcllm": HcllmPlan}


def plan_of(settings: AnySettings) -> Plan:
    return _PLANS[settings.kind](settings)
