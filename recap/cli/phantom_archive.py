"""`recap phantom-archive`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from recap.core.settings.options import OverwriteOption


def phantom_archive(
    out: Annotated[Path, Option(metavar="FOLDER", help="A new or empty folder, or a phantom archive to replace.")],
    patients: Annotated[int, Option(metavar="N", help="Each has one to four studies.")] = 110,
    seed: Annotated[int, Option(metavar="S", help="The same seed gives the same patients.")] = 1,
    flaw: Annotated[
        str | None, Option(metavar="NAME", help="Spoil it: blank-id, constant-id, constant-date or language.")
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write a synthetic hospital archive: DICOM files as a PACS exports them, and reports as a RIS does."""
    import shlex

    from recap.core.errors import unknown_name
    from recap.phantom.archive import IMAGES, PLANTED, REPORTS, Flaw, write_archive
    from recap.phantom.cohort import cohort_visits

    if flaw is not None and flaw not in tuple(Flaw):
        raise unknown_name("--flaw", flaw, map(str, Flaw))
    visits = cohort_visits(patients=patients, seed=seed)
    planted = write_archive(out, visits, seed=seed, flaw=Flaw(flaw) if flaw else None, overwrite=overwrite)
    print(f"Wrote {out}: {len(visits):,} synthetic studies, and {planted.total():,} distractors, counted in {PLANTED}.")
    print(
        "Next:",
        shlex.join(["recap", "prepare", "dicom", str(out / IMAGES), "--reports", str(out / REPORTS)]),
        "--out CORPUS",
    )
