"""A batch's JSON lines. Each is on disk as soon as its study is done, and a later run goes on from them."""

import json
from typing import Any

from recap.core.outputs import Output
from recap.dicom.patients import Patient

Line = dict[str, Any]


class Journal:
    """Lines of a draft have a `source`; those of an error have none, and are tried again."""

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
    return [(line["source"],), *([(patient, uid, day)] if uid and Patient(id=patient).has_id else [])]
