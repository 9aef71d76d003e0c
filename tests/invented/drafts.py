"""A follow-up's draft and request, made without a model."""

import subprocess
import warnings
from pathlib import Path

import numpy as np
from PIL import Image
from pydicom import Dataset, uid

from recap.core.studies.observations import FINDINGS
from recap.inference.draft import Draft, DraftObservation, Explanation, GraphEdge, WordSource
from recap.inference.intake.request import Request, SourceImage, SourcePrior

MARKUP = "<script>document.title='ran'</script><img src=x onerror=alert(1)> {{ 7*7 }} ${7*7} & \"é\""
EFFUSION = "Pleural Effusion:Positive"


def header(number=1, **changes):
    """An attribute that is changed to None is left out."""
    attributes = {
        "PatientName": "PHANTOM^ALPHA",
        "PatientID": "P1",
        "PatientBirthDate": "19500102",
        "PatientSex": "F",
        "StudyDate": f"2020030{number}",
        "StudyTime": "0930",
        "AccessionNumber": f"A{number}",
        "StudyInstanceUID": f"2.25.{number}",
        "SeriesInstanceUID": f"2.25.{number}.1",
        "SOPInstanceUID": f"2.25.{number}.1.1",
        "SOPClassUID": uid.DigitalXRayImageStorageForPresentation,
    }
    dataset = Dataset()
    with warnings.catch_warnings(action="ignore"):
        dataset.update({keyword: value for keyword, value in (attributes | changes).items() if value is not None})
    return dataset


def image(dataset=None, name="chest", mode="L"):
    values = np.arange(35 * 21).reshape(35, 21).astype(np.uint8)
    return SourceImage(Path(name), Image.fromarray(values).convert(mode), dataset)


def request(current=None, prior=None, report="No pleural effusion."):
    return Request(
        image=current or image(), priors=(SourcePrior(image=prior or image(), report=report, days_before=3),)
    )


def draft(**changes):
    special = {
        "Pleural Effusion": {"status": "positive", "probability": 0.875, "progression": "Worse"},
        "Pneumothorax": {"status": "negative", "corrected": True},
    }
    usual = {"status": "unmentioned", "probability": 0.125, "threshold": 0.4}
    small, larger = GraphEdge(EFFUSION, "spatial", "small"), GraphEdge(EFFUSION, "Worse", "larger")
    edges = (
        GraphEdge("left", "spatial", "pre_Pleural Effusion:Negative"),
        GraphEdge("pre_Pleural Effusion:Negative", "observation", EFFUSION),
        *(GraphEdge(EFFUSION, "spatial", f"word{number}") for number in range(200)),
        small,
        larger,
    )
    words = (
        WordSource("Small", 0.1, 0.9, small),
        WordSource("effusion,", 0.2, 0.0, None),
        WordSource("larger.", 0.7, 0.55, larger),
    )
    fields = {
        "report": "Small effusion, larger.",
        "raw_report": "small effusion larger .",
        "observations": tuple(DraftObservation(name, **(usual | special.get(name, {}))) for name in FINDINGS),
        "progressions": ("Worse", "No status change"),
        "follow_up": True,
        "warnings": ("The image may be blank.",),
        "explanation": Explanation(words=words, edges=edges, heat_maps=dict.fromkeys(FINDINGS, ((0, 1), (0, 0)))),
    }
    return Draft(**(fields | changes))


def bare_draft(**changes):
    """As a model without Stage 1 writes it."""
    return draft(**{"observations": (), "progressions": (), "follow_up": False, "explanation": None} | changes)


def dsrdump(path):
    """What DCMTK reads in an SR. It must have no complaint, but that it cannot check UTF-8."""
    done = subprocess.run(["dsrdump", "+Pc", "+Pl", "+Pu", path], capture_output=True, encoding="utf-8", check=True)
    assert [line for line in done.stderr.splitlines() if "does not support this Specific Character" not in line] == []
    return done.stdout
