"""`make bench`: recap against the direct implementation, at the paper's size. docs/performance.md has the method.

python -m benchmarks.speed [--rounds N] [--out FILE]
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.contenders import CONTENDERS, JOBS, make_job
from benchmarks.workload import DRAFT_TOKENS, STUDIES
from recap.core.console import note
from recap.core.files import write_versioned
from recap.core.training import kernels
from recap.core.training.devices import default_device, uses_bfloat16
from recap.experiments.runs import environment

_job: Callable[[], object]  # Each contender has a process of its own, so that its peak memory is its own.


def _set_up(job: str, contender: str) -> object:
    global _job
    _job = make_job(job, contender)
    return _job()  # The warm-up.


def seconds_of(work: Callable[[], object] | None = None) -> float:
    started = time.perf_counter()
    (work or _job)()
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter() - started


def peak_gib() -> float:
    if default_device().type == "cuda":
        return torch.cuda.max_memory_allocated() / 2**30
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def _gflop() -> float:
    """The job's matrix products. Those of torch's CPU kernels, unknown to its counter, are described to it."""

    def linear(inputs: torch.Size, weight: torch.Size, *_: Any, **__: Any) -> int:
        return 2 * inputs.numel() * weight[0]

    def attention(queries: torch.Size, keys: torch.Size, *_: Any, **__: Any) -> int:
        return 4 * queries.numel() * keys[-2]

    def weighted_rows(table: torch.Size, members: torch.Size, *_: Any, **__: Any) -> int:
        return 2 * members.numel() * table[1]

    aten = torch.ops.aten
    known = {
        aten._embedding_bag_forward_only: weighted_rows,
        aten._scaled_dot_product_flash_attention_for_cpu: attention,
        aten._scaled_dot_product_flash_attention_for_cpu_backward: lambda _, *rest, **__: 2 * attention(*rest),
    }
    if kernels.has_onednn():
        known[torch.ops.mkldnn._linear_pointwise] = linear
    with FlopCounterMode(display=False, custom_mapping=known) as counter:
        _job()
    return counter.get_total_flops() / 1e9


@torch.no_grad()
def matmul_limits() -> dict[str, float]:
    """GFLOP/s of one large product by the best route, per precision; and by torch's default route in fp32."""
    device = default_device()
    size = 2048 if device.type == "cpu" else 8192
    matrix = torch.randn(size, size, device=device)
    fast = matrix.bfloat16() if uses_bfloat16("fast", device) else matrix
    routes = {
        "default_fp32": lambda: torch.nn.functional.linear(matrix, matrix),
        "fp32": lambda: kernels.linear(matrix, matrix),
        "fast": lambda: kernels.linear(fast, fast),
    }
    return {name: 2 * size**3 / 1e9 / min(seconds_of(route) for _ in range(6)) for name, route in routes.items()}


def measure(job: str, rounds: int, limits: dict[str, float]) -> dict[str, Any]:
    """Raises `limits` to the best seen between the rounds: one taken in a slow moment would flatter every share."""
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        workers = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in CONTENDERS}
        outputs = {name: worker.submit(_set_up, job, name).result() for name, worker in workers.items()}
        times: dict[str, list[float]] = {name: [] for name in workers}
        for number in range(rounds):  # In turn, since a shared machine's speed drifts.
            for name, worker in workers.items():
                times[name].append(worker.submit(seconds_of).result())
            limits |= {name: max(limits[name], limit) for name, limit in matmul_limits().items()}
            note(f"{job}, round {number + 1}: " + ", ".join(f"{name} {times[name][-1]:.2f} s" for name in workers))
        peaks = {name: worker.submit(peak_gib).result() for name, worker in workers.items()}
        needed = workers["fast"].submit(_gflop).result()
    results: dict[str, Any] = {"needed_gflop": needed}
    for name, seconds in times.items():
        median = statistics.median(seconds)
        results[name] = {
            "seconds": seconds,
            "median_seconds_per_study": median / STUDIES,
            "peak_gib": peaks[name],
        }
        if job == "generate":
            results[name]["same_text"] = outputs[name] == outputs["baseline"]
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs/bench.json"))
    arguments = parser.parse_args()
    limits = matmul_limits()
    jobs = {job: measure(job, arguments.rounds, limits) for job in JOBS}
    for results, name in product(jobs.values(), CONTENDERS):
        gflops = results["needed_gflop"] / statistics.median(results[name]["seconds"])
        results[name]["share_of_matmul_limit"] = gflops / limits["fast" if name == "fast" else "fp32"]

    def ratio(job: str, figure: str, above: str, below: str) -> float:
        return round(jobs[job][above][figure] / jobs[job][below][figure], 2)

    speed = "median_seconds_per_study"
    headline = {
        "generate_fp32_speedup": ratio("generate", speed, "baseline", "fp32"),
        "generate_fp32_same_text": jobs["generate"]["fp32"]["same_text"],
        "generate_fast_speedup": ratio("generate", speed, "baseline", "fast"),
        "train_speedup": ratio("train", speed, "baseline", "fast"),
        "train_fp32_speedup": ratio("train", speed, "baseline", "fp32"),
        "train_memory_ratio": ratio("train", "peak_gib", "fast", "baseline"),
        "train_fp32_memory_ratio": ratio("train", "peak_gib", "fp32", "baseline"),
    }
    setting = {"workload": {"studies": STUDIES, "follow_ups": STUDIES // 2, "beams": 4, "tokens": DRAFT_TOKENS}}
    machine = {"matmul_gflops": limits, "hardware": environment.hardware(), "versions": environment.versions()}
    write_versioned(arguments.out, headline | jobs | setting | machine, version=1)
    for name, value in headline.items():
        print(f"{name:26}{value}")


if __name__ == "__main__":
    main()
