"""One command as several processes, started by torchrun or `accelerate launch`.

Every process runs the same code and sees the same files. The first alone writes and prints. With one process, nothing
here loads torch.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar

from recap.core.errors import RecapError

if TYPE_CHECKING:
    from accelerate import PartialState

Item = TypeVar("Item")
Result = TypeVar("Result")

# The others wait while the first builds the graph or scores, which can outlast torch's ten minutes.
_PATIENCE = timedelta(hours=24)
# What Accelerate is shown when it starts in a lone process. It would take a scheduler's variables for a launcher's, and
# wait for processes that never come.
_ALONE = {
    "LOCAL_RANK": "-1",
    **dict.fromkeys(("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE"), "1"),
    "ACCELERATE_USE_SAGEMAKER": "false",
    # Without these it refuses a machine with two RTX 40 cards, even to use one.
    **dict.fromkeys(("NCCL_P2P_DISABLE", "NCCL_IB_DISABLE"), "1"),
}


def process_count() -> int:
    """A launcher sets all three variables. A cluster's scheduler may set some, and starts no others to join."""
    launched = all(os.environ.get(name, "").isdecimal() for name in ("WORLD_SIZE", "RANK", "LOCAL_RANK"))
    return max(1, int(os.environ["WORLD_SIZE"])) if launched else 1


def process_index() -> int:
    return int(os.environ["RANK"]) if process_count() > 1 else 0


def is_main_process() -> bool:
    return process_index() == 0


def group() -> "PartialState":
    """Accelerate's state, which joins the other processes on first use."""
    import torch
    from accelerate import PartialState
    from accelerate.utils import parse_flag_from_env, patch_environment

    if PartialState._shared_state:
        return PartialState()
    alone = process_count() == 1
    if not (alone or os.environ.get("MASTER_ADDR") or torch.distributed.is_initialized()):
        raise RecapError(
            f"WORLD_SIZE, RANK and LOCAL_RANK ask for {process_count()} processes, but no MASTER_ADDR says where they "
            "meet. Start them with torchrun, or unset LOCAL_RANK to run as one."
        )
    # Accelerate joins processes on CPUs only if told to use them. Apple's MPS has no way to join any.
    accelerated = torch.accelerator.is_available() and (alone or not torch.backends.mps.is_available())
    with patch_environment(**(_ALONE if alone else {})):
        return PartialState(cpu=parse_flag_from_env("ACCELERATE_USE_CPU") or not accelerated, timeout=_PATIENCE)


def wait_for_everyone() -> None:
    if process_count() > 1:
        group().wait_for_everyone()


def gather(own: list[Result]) -> list[Result]:
    """The lists of all processes, joined in their order."""
    if process_count() == 1:
        return own
    from accelerate.utils import gather_object

    group()
    return gather_object(own)


def on_main_process(work: Callable[[], Result]) -> Result:
    """Do `work` once, after all processes have come this far, and give each its result. It must not wait for them."""
    wait_for_everyone()
    return gather([work()] if is_main_process() else [])[0]


def own_share(items: Sequence[Item]) -> Sequence[Item]:
    """This process's part, when they are dealt out in turn."""
    return items[process_index() :: process_count()]


def map_batches(work: Callable[[Sequence[Item]], Result], items: Sequence[Item], size: int) -> list[Result]:
    """`work` on each batch, by exactly one process. The batches are those that one process would form."""
    starts = own_share(range(0, len(items), size))
    results = gather([(start, work(items[start : start + size])) for start in starts])
    return [result for _, result in sorted(results, key=lambda pair: pair[0])]


def follow_parent() -> None:
    """For a worker. Its parent answers Ctrl-C. If that is killed, the worker would otherwise wait for ever."""

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
