"""HC-LLM (Liu et al., 2025), the baseline with a language model. Only `recap.models.registry` may import it."""

from importlib.util import find_spec

from recap.core.errors import missing_extra

if find_spec("peft") is None:
    raise missing_extra("HC-LLM", "llm")
