"""HC-LLM (Liu et al., 2025), the baseline with a language model. Only `recap.models.registry` may import it."""

from importlib.util import find_spec

from recap.core.errors import RecapError

if find_spec("peft") is None:
    raise RecapError("HC-LLM needs the extra llm. In the checkout, run: pip install '.[llm]'")
