"""The drawn studies that the served page offers. No demo trains on their patients."""

from io import BytesIO

from recap.inference.server.page.examples import Example
from recap.inference.server.uploads import Upload
from recap.phantom.cohort import Visit, patient_visits

_SEED = 19
# Each one's patient, and the visit's place in that patient's course.
_STUDIES = {"First visit": (0, 0), "Follow-up, worse": (6, 1), "Follow-up, better": (21, 1)}


def drawn_examples() -> list[Example]:
    examples = []
    for title, (patient, number) in _STUDIES.items():
        *earlier, visit = patient_visits(patient, seed=_SEED)[: number + 1]
        if earlier:
            prior = earlier[-1]
            examples.append(Example(title, {"image": _file(visit), "prior_image": _file(prior)}, prior.report.text))
        else:
            examples.append(Example(title, {"image": _file(visit)}))
    return examples


def _file(visit: Visit) -> Upload:
    visit.draw().save(content := BytesIO(), "PNG")
    return Upload(f"synthetic-{visit.id}.png", content.getvalue())
