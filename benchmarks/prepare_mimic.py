"""Time `recap prepare` and `recap graph` on an invented MIMIC-CXR of the real size, and on a tenth of it.

    python -m benchmarks.prepare_mimic SCRATCH_FOLDER [--share 0.1 --share 1] [--unit image]

The full tree takes about 1.5 GB and 300,000 folders. It is kept, and a second run reuses it.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from tests.invented.mimic import REAL_IMAGES, REAL_STUDIES

_WRITE = (
    "import sys; from tests.invented.mimic import write_download as write; write(sys.argv[1], studies={}, images={})"
)


def measure(*arguments: object) -> str:
    """Wall time, CPU time and peak memory of one `recap` command."""
    started = time.monotonic()
    process = subprocess.Popen([sys.executable, "-m", "recap", *map(str, arguments)], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"recap {arguments[0]} failed.")
    peak = usage.ru_maxrss / (1 << (30 if sys.platform == "darwin" else 20))
    return f"{time.monotonic() - started:.1f} s | {usage.ru_utime + usage.ru_stime:.1f} s | {peak:.2f} GiB"


def ensure_tree(folder: Path, studies: int, images: int) -> Path:
    if not (folder / "complete").exists():
        if folder.exists():
            sys.exit(f"{folder} is incomplete. Delete it, and run again.")
        # In another process, because a child's peak memory starts from its parent's.
        code, checkout = _WRITE.format(studies, images), Path(__file__).resolve().parents[1]
        subprocess.run([sys.executable, "-c", code, folder.resolve()], check=True, cwd=checkout)
        (folder / "complete").touch()
    return folder / "mimic-cxr-jpg"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--share", type=float, action="append", help="of the real size (default: 0.1 and 1)")
    parser.add_argument("--unit", choices=("study", "image"), default="image")
    arguments = parser.parse_args()
    rows = ["| reports | images | command | wall time | CPU time | peak memory |", "|---|---|---|---|---|---|"]
    for share in arguments.share or (0.1, 1.0):
        studies, images = round(share * REAL_STUDIES), round(share * REAL_IMAGES)
        folder = arguments.folder / f"mimic-{studies}"
        release, corpus = ensure_tree(folder, studies, images), folder / "corpus"
        prepare = measure("prepare", "mimic-cxr", release, "--unit", arguments.unit, "--out", corpus)
        graph = measure("graph", corpus, "--preset", "paper-mimic-cxr", "--out", folder / "graph.json")
        rows += [f"| {studies:,} | {images:,} | {cells} |" for cells in (f"prepare | {prepare}", f"graph | {graph}")]
    print("\n".join(rows))


if __name__ == "__main__":
    main()
