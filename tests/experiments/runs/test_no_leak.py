"""Nothing that is said of a test study may reach the model or its draft."""

import csv
import json

import pytest

from recap import phantom
from recap.core.studies.observations import FINDINGS
from recap.metrics.predictions import read_predictions
from tests.tiny import tiny_options

pytestmark = pytest.mark.usefixtures("without_controls")


def falsify_last_test_studies(source):
    """Returns the ids of the studies whose report, labels and progressions it replaced."""
    annotation, priors = (json.loads((source / name).read_text()) for name in ("annotation.json", "temporal_ids.json"))
    earlier = {link["object_id"] for link in priors["test"].values()}
    last = {row["id"] for row in annotation["test"]} - earlier
    for row in annotation["test"]:
        if row["id"] in last:
            row["report"] = "Huge zebroid pneumonia has worsened. " * 12
    for study in last & priors["test"].keys():
        link = priors["test"][study]
        link["predicate"] = sorted({"Better", "Worse", "No status change"} - set(link["predicate"]))
    (source / "annotation.json").write_text(json.dumps(annotation))
    (source / "temporal_ids.json").write_text(json.dumps(priors))
    with (source / "id2tag.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    for row in rows:
        if row[1] in last:
            row[2:] = ["0.0" if cell.startswith("1") else "1.0" for cell in row[2 : 2 + len(FINDINGS)]]
    with (source / "id2tag.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return last


def test_replacing_the_last_test_studies_changes_no_model_and_no_draft(cli, tmp_path):
    source = tmp_path / "source"
    phantom.write_source(source, patients=80, seed=5)

    def run(name):
        files = ["--labels", source / "id2tag.csv", "--priors", source / "temporal_ids.json"]
        assert cli("prepare", "r2gen", source, *files, "--out", tmp_path / name / "corpus").status == 0
        options = tiny_options("stage2.epochs=10", "stage2.validate_every=5")
        assert cli("run", tmp_path / name / "corpus", *options, "--out", tmp_path / name).status == 0
        model = tmp_path / name / "model"
        stored = {str(path.relative_to(model)): path.read_bytes() for path in model.rglob("*.*")}
        # The card reports the test scores, and the record of the training data holds the whole corpus's hash.
        for derived in ("README.md", "checksums.json", ".recap-folder.json"):
            del stored[derived]
        stored["training.json"] = json.loads(stored["training.json"]) | {"content_hash": None}
        return stored, read_predictions(tmp_path / name / "test" / "predictions.csv")

    model, predictions = run("true")
    replaced = falsify_last_test_studies(source)
    other_model, other_predictions = run("falsified")

    assert {"vocabulary.json", "graph.json", "stage1/thresholds.json", "fingerprints.json"} <= model.keys()
    assert other_model == model
    assert [each.hypothesis for each in other_predictions] == [each.hypothesis for each in predictions]
    # The comparison could have failed: the references did change, follow-ups' too, and drafts depend on their input.
    assert {each.id for each in other_predictions if "zebroid" in each.reference} == replaced
    assert any(each.follow_up and each.id in replaced for each in predictions)
    assert len({each.hypothesis for each in predictions}) >= 4
