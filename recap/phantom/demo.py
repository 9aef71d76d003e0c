"""The demo's corpus."""

from pathlib import Path

from recap.core.console import note
from recap.core.errors import RecapError
from recap.core.studies.store import MANIFEST, load_corpus
from recap.experiments.runs.folder import RunFolder
from recap.phantom.cohort import FORMAT
from recap.phantom.writing import write_corpus

_COHORT_SEED = 0  # Apart from the training seed, so that runs with different seeds share their patients.


def ensure_phantom(run: Path, *, patients: int, redo: bool = False, overwrite: bool = False) -> Path:
    """Draw the cohort into RUN/corpus, unless it is there."""
    folder = run / "corpus"
    with RunFolder(run).locked():
        if (folder / MANIFEST).exists():
            found = load_corpus(folder).provenance
            if not found.synthetic:
                raise RecapError(f"{folder} holds a real corpus. Give the demo another --out.")
            if (found.format, found.details["patients"]) == (FORMAT, patients):
                return folder
            if not redo:
                raise RecapError(
                    f"{folder} holds {found.format} with {found.details['patients']} patients, not "
                    f"{FORMAT} with {patients}. Name another --out, or add --redo."
                )
            overwrite = True  # It is a phantom, and --redo asks for another.
        note(f"Drawing {patients:,} phantom patients.")
        write_corpus(folder, patients=patients, seed=_COHORT_SEED, overwrite=overwrite)
    return folder
