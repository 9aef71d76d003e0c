"""A process pool's `map`, for the headers and reports of a large archive."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial

_MOST_PROCESSES = 8


@contextmanager
def parallel_map(*, processes: int, chunksize: int) -> Iterator[Callable[..., Iterator]]:
    """A `map` in at most so many processes, and one a core. With fewer than two it is the built-in one."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    processes = min(processes, cores, _MOST_PROCESSES)
    if processes < 2:
        yield map
        return
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), initializer=_follow_parent)
    try:
        yield partial(pool.map, chunksize=chunksize)
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """The parent answers Ctrl-C. If it is killed, a worker would otherwise wait for tasks for ever."""

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
