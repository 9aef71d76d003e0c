"""Processor time and peak memory of `recap score`, as a report grows longer and as a file gains rows.

python -m benchmarks.scoring_cost PAIRS.csv [--no-meteor]

An ordinary report is eight random sentences from the references of PAIRS.csv. Memory is that of the largest process,
which with METEOR is Java.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from recap.metrics.predictions import Prediction, read_predictions, write_predictions


def files(source: Path) -> Iterator[tuple[str, list[Prediction]]]:
    for characters in (2_000, 19_900):
        text = "1 " * (characters // 2)
        yield f"one row of {characters:,} characters", [Prediction("s", text, text)]
    sentences = [sentence for row in read_predictions(source) for sentence in (row.reference or "").split(" . ")]
    choose = random.Random(0).choices
    for count in (2_000, 20_000):
        reports = [" . ".join(choose(sentences, k=8)) for _ in range(2 * count)]
        yield f"{count:,} ordinary rows", [Prediction(f"s{n}", reports[n], reports[count + n]) for n in range(count)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path)
    arguments, options = parser.parse_known_args()
    for name, rows in files(arguments.pairs):
        with tempfile.TemporaryDirectory() as folder:
            write_predictions(path := Path(folder, "drafts.csv"), rows)
            command = [sys.executable, "-m", "recap", "score", str(path), *options]
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        if status:
            sys.exit(f"recap score failed on {name}.")
        peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        print(f"{name}: {usage.ru_utime + usage.ru_stime:.1f} s, {peak:,.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
