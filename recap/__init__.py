"""Draft chest X-ray reports from the current radiograph and the patient's prior study.

The names in `__all__` are the public API. They resolve lazily, because the stages import `recap.core`.
"""

__all__ = ["Draft", "Pipeline", "Prior", "RecapError", "ScoreResult", "score"]

_HOMES = {
    "Draft": "recap.inference.draft",
    "Pipeline": "recap.inference.pipeline",
    "Prior": "recap.inference.draft",
    "RecapError": "recap.core.errors",
    "ScoreResult": "recap.metrics.api",
    "score": "recap.metrics.api",
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from recap.core.errors import RecapError
    from recap.inference.draft import Draft, Prior
    from recap.inference.pipeline import Pipeline
    from recap.metrics.api import ScoreResult, score


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'recap' has no attribute {name!r}")
    from importlib import import_module

    from recap.core.extensions import refuse_shadowing_modules

    if _HOMES[name].startswith("recap.inference"):  # The others need no stage.
        refuse_shadowing_modules()
    return getattr(import_module(_HOMES[name]), name)
