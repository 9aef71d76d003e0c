"""Time `recap prepare dicom` on the phantom's archive, with tiny images and headers as long as real ones.

    python -m benchmarks.prepare_dicom SCRATCH_FOLDER [--studies 4000 --studies 40000]

The full archive takes about 0.6 GB and 66,000 files. It is kept, and a second run reuses it.
"""

import argparse
import multiprocessing
import shutil
import struct
import sys
from itertools import count, islice
from pathlib import Path

from benchmarks.prepare_mimic import measure

_PIXEL_DATA = b"\xe0\x7f\x10\x00"
_FILLERS = 100  # With the phantom's own 45, about as many attributes as a detector writes.


def write(folder: Path, studies: int) -> None:
    import numpy as np

    from recap.phantom.archive import IMAGES, write_archive
    from recap.phantom.cohort import patient_visits

    visits = islice((visit for index in count() for visit in patient_visits(index, seed=0)), studies)
    write_archive(folder, list(visits), seed=0, draw=lambda _: np.zeros((8, 8), np.uint8))
    for path in (folder / IMAGES).glob("*/*/*"):
        header, tag, pixels = path.read_bytes().rpartition(_PIXEL_DATA)
        if tag:
            length = struct.pack("<2sH", b"LO", 8) if pixels.startswith(b"OB") else struct.pack("<I", 8)
            private = b"".join(struct.pack("<HH", 0x41, 0x1000 + n) + length + b"PHANTOM " for n in range(_FILLERS))
            path.write_bytes(header + private + tag + pixels)
    (folder / "complete").touch()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--studies", type=int, action="append", help="default: 4000 and 40000")
    arguments = parser.parse_args()
    rows = ["| studies | files | wall time | CPU time | peak memory |", "|---|---|---|---|---|"]
    for studies in arguments.studies or (4_000, 40_000):
        archive, corpus = arguments.folder / f"archive-{studies}", arguments.folder / f"corpus-{studies}"
        if not (archive / "complete").exists():
            # In another process, because a child's peak memory starts from its parent's.
            writer = multiprocessing.get_context("spawn").Process(target=write, args=(archive, studies))
            writer.start()
            writer.join()
            if writer.exitcode:
                sys.exit(f"Writing {archive} failed.")
        shutil.rmtree(corpus, ignore_errors=True)
        corpus.with_name(f"{corpus.name}.headers.jsonl").unlink(missing_ok=True)
        files = sum(path.is_file() for path in (archive / "images").rglob("*"))
        cells = measure("prepare", "dicom", archive / "images", "--reports", archive / "reports.csv", "--out", corpus)
        rows.append(f"| {studies:,} | {files:,} | {cells} |")
    print("\n".join(rows))


if __name__ == "__main__":
    main()
