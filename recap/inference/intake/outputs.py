"""Where drafts are written: under safe names, through the gate, and never over an input."""

import re
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.outputs import Output
from recap.dicom.header import Header
from recap.inference.intake.journal import Journal, Line

_JOURNAL = ".recap-drafts"


class Outputs:
    """A draft replaces only a draft of the same `source`, which is the digest of its frontal image's file."""

    def __init__(self, inputs: Iterable[Path], overwrite: bool) -> None:
        self._inputs = {_identity(path) for path in inputs if path.exists()}
        self._overwrite = overwrite

    def protect(self, path: Path) -> None:
        """Not even --overwrite gets past this."""
        if path.exists() and _identity(path) in self._inputs:
            raise RecapError(f"{path} is one of the inputs. Give --out another name.")

    def gate(self, path: Path, subject: str) -> Output:
        self.protect(path)
        return Output(path, subject, self._overwrite)

    def output(self, path: Path, source: str) -> Output:
        return self.gate(path, f"draft of {source}")

    def write(self, out: Path, source: str, contents: Mapping[str, bytes]) -> list[Path]:
        """`contents` is by suffix. The first goes to `out`, and its companions beside it."""
        paths = [out, *(out.with_name(out.stem + suffix) for suffix in list(contents)[1:])]
        outputs = [self.output(path, source) for path in paths]
        for output in outputs:
            output.check()
        for output, content in reversed(list(zip(outputs, contents.values(), strict=True))):
            output.write_bytes(content)  # What is referred to, first.
        return paths


class DraftFolder:
    """A file for each study. Its hidden journal tells whose each name is, from one run to the next."""

    def __init__(self, folder: Path, outputs: Outputs) -> None:
        self._folder, self._outputs = folder, outputs
        # Without its journal, a folder loses no draft: the gate still guards each.
        self.journal = Journal(Output(folder / _JOURNAL, "drafts in this folder", overwrite=True))
        self._sources = {
            Path(line["written"][0]).name.rpartition(".draft.")[0].lower(): line["source"]
            for line in self.journal.earlier
            if (folder / Path(line["written"][0]).name).exists()
        }

    def holds(self, line: Line) -> bool:
        """Are the line's files still as they were written?"""
        return all(
            Path(name).parent == self._folder and self._outputs.output(Path(name), line["source"]).is_written()
            for name in line["written"]
        )

    def write(self, study: Header, source: str, contents: Mapping[str, bytes]) -> list[str]:
        """Named after the study's UID, or without one after its file. Another study's name gets a number."""
        name = re.sub(r"[^A-Za-z0-9._-]+", "_", study.study_uid or Path(study.path).stem).strip("._-")[:80] or "study"
        stems = (name if number == 1 else f"{name}-{number}" for number in count(1))
        stem = next(stem for stem in stems if self._sources.setdefault(stem.lower(), source) == source)
        out = self._folder / f"{stem}.draft{next(iter(contents))}"
        return list(map(str, self._outputs.write(out, source, contents)))


def earlier_drafts(out: Path) -> list[Path]:
    """What the same command left there before."""
    return list(out.glob("*.draft.*")) if out.is_dir() else [out] if out.suffix == ".jsonl" else []


def _identity(path: Path) -> tuple[int, int]:
    """The same through links, and in any letter case."""
    status = path.stat()
    return status.st_dev, status.st_ino
