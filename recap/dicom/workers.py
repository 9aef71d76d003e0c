"""A process pool's `map`, for the headers and reports of a large archive."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial

from recap.core.processes import follow_parent

_MOST_PROCESSES = 8


@contextmanager
def parallel_map(*, processes: int, chunksize: int) -> Iterator[Callable[..., Iterator]]:
    """A `map` in at most so many processes, and one a core. With fewer than two it is the built-in one."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    processes = min(processes, cores, _MOST_PROCESSES)
    if processes < 2:
        yield map
        return
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), initializer=follow_parent)
    try:
        yield partial(pool.map, chunksize=chunksize)
    finally:
        pool.shutdown(cancel_futures=True)
