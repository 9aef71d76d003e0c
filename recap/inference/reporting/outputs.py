"""Where drafts are written: under safe names, through the gate, and never over an input."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from recap.core.errors import RecapError
from recap.core.outputs import Output
from recap.dicom.header import Header
from recap.dicom.patients import is_placeholder

Line = dict[str, Any]

_JOURNAL = ".recap-drafts"


class Outputs:
    """Writes drafts. One replaces only a draft of the same `source`, the digest of its frontal image's file."""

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


class Journal:
    """A batch's JSON lines. Each is on disk as soon as its study is done, and a later run goes on from them.

    Lines of a draft have a `source`; those of an error have none, and are tried again.
    """

    def __init__(self, output: Output) -> None:
        output.check()
        self._output = output
        lines = (line for line in map(json.loads, output.lines()) if "source" in line)
        self.earlier: list[Line] = list({(line.get("file"), line["source"]): line for line in lines}.values())
        self._finished = {line.get("fingerprint"): line for line in self.earlier}
        self._added: list[Line] = []

    def finished(self, fingerprint: str) -> Line | None:
        return self._finished.get(fingerprint)

    def add(self, line: Line) -> None:
        self._added.append(line)
        if line is not self._finished.get(line.get("fingerprint")):
            self._output.append_line(json.dumps(line))

    def close(self) -> None:
        """Leaves one draft a study. Those that this run did not draft again stay, and come first."""
        redone = {key for line in self._added if "source" in line for key in _study_keys(line)}
        kept = [line for line in self.earlier if redone.isdisjoint(_study_keys(line))]
        self._output.write_text("".join(f"{json.dumps(line)}\n" for line in (*kept, *self._added)))


def _study_keys(line: Line) -> list[tuple[str, ...]]:
    """Not its file, whose name may be reused. The day counts, since an anonymiser may give all studies one UID."""
    patient, uid, day = line.get("patient_id") or "", line.get("study_uid"), (line.get("time") or "")[:10]
    return [(line["source"],), *([(patient, uid, day)] if uid and not is_placeholder(patient) else [])]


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
