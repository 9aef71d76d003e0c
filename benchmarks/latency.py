"""How soon `recap --help` answers, and how soon a loaded model drafts one report.

python -m benchmarks.latency MODEL IMAGE...
"""

import argparse
import statistics
import subprocess
import sys
import timeit
from functools import partial

from recap import Pipeline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("images", nargs="+")
    arguments = parser.parse_args()

    ask = partial(subprocess.run, [sys.executable, "-m", "recap", "--help"], check=True, capture_output=True)
    print(f"recap --help: median {statistics.median(timeit.repeat(ask, number=1, repeat=7)):.2f} s")
    pipeline = Pipeline.from_pretrained(arguments.model)
    first, *rest = (
        timeit.timeit(partial(pipeline.report, image), number=1) for image in arguments.images[:1] + arguments.images
    )
    print(f"one draft: the first {first:.2f} s; then median {statistics.median(rest):.2f} s, longest {max(rest):.2f} s")


if __name__ == "__main__":
    main()
