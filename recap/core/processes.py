"""One command as several processes, started by torchrun or `accelerate launch`.

Every process runs the same code and sees the same files. The first alone writes and prints. With one process, nothing
here loads torch.
"""

import os
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from accelerate import PartialState

Item = TypeVar("Item")
Result = TypeVar("Result")

# The others wait while the first builds the graph or scores, which can outlast torch's ten minutes.
_PATIENCE = timedelta(hours=24)


def process_count() -> int:
    """Both variables come from the launcher. A cluster's scheduler may set the first alone."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def process_index() -> int:
    return int(os.environ.get("RANK", 0)) if process_count() > 1 else 0


def is_first() -> bool:
    return process_index() == 0


def group() -> "PartialState":
    """Accelerate's state, which joins the other processes on first use."""
    import torch
    from accelerate import PartialState
    from accelerate.utils import parse_flag_from_env

    # Accelerate joins processes on CPUs only if told to use them. Apple's MPS has no way to join any.
    accelerated = torch.accelerator.is_available() and not (process_count() > 1 and torch.backends.mps.is_available())
    return PartialState(cpu=parse_flag_from_env("ACCELERATE_USE_CPU") or not accelerated, timeout=_PATIENCE)


def wait_for_all() -> None:
    if process_count() > 1:
        group().wait_for_everyone()


def gather(own: list[Result]) -> list[Result]:
    """The lists of all processes, joined in their order."""
    if process_count() == 1:
        return own
    from accelerate.utils import gather_object

    group()
    return gather_object(own)


def on_first(work: Callable[[], Result]) -> Result:
    """Do `work` once, after all processes have come this far, and give each its result. It must not wait for them."""
    wait_for_all()
    return gather([work()] if is_first() else [])[0]


def map_batches(work: Callable[[Sequence[Item]], Result], items: Sequence[Item], size: int) -> list[Result]:
    """`work` on each batch, by exactly one process. The batches are those that one process would form."""
    starts = range(0, len(items), size)[process_index() :: process_count()]
    results = gather([(start, work(items[start : start + size])) for start in starts])
    return [result for _, result in sorted(results, key=lambda pair: pair[0])]
