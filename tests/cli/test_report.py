import json
import os
import sys
from pathlib import Path

import pydicom
import pytest
from PIL import Image
from pydicom import uid

from recap import Pipeline
from recap.core.errors import RecapError
from tests.invented.dicom import BETA, visit, write_image, write_report

PRIOR_TEXT = "Small left pleural effusion."
NOW, THEN = visit(2, "20240301"), visit(1, "20240131")


@pytest.fixture(scope="module")
def pipeline(tiny_run):
    return Pipeline.from_pretrained(tiny_run)


@pytest.fixture
def report(cli, tiny_run, pipeline, monkeypatch):
    """The command, with the model loaded only once."""
    monkeypatch.setattr(Pipeline, "from_pretrained", lambda *_, **__: pipeline)
    return lambda *arguments: cli("report", tiny_run, *arguments)


@pytest.fixture
def folder(tmp_path):
    """Names sort against both time and view."""
    folder = tmp_path / "export"
    write_image(folder / "a" / "1", **NOW, ViewPosition="LL")
    write_image(folder / "a" / "2", **NOW)
    write_image(folder / "b" / "3", **THEN)
    return folder


def lines_of(text):
    return {line["file"]: line for line in map(json.loads, text.splitlines())}


def test_a_folder_and_last_months_report_give_the_latest_studys_draft(report, pipeline, folder):
    expected = pipeline.report(folder / "a/2", prior_image=folder / "b/3", prior_report=PRIOR_TEXT)
    (folder / "last.txt").write_text(PRIOR_TEXT)
    named = json.loads(report(folder, "--prior-report", folder / "last.txt", "--format", "json").out)
    assert named | {"warnings": named["warnings"][1:]} == expected.as_dict() and named["follow_up"]
    write_report(folder / "SR", PRIOR_TEXT, **THEN)
    assert report(folder).out.startswith(f"{expected.report}\n\nWarning: The model reads one view")
    for arguments in (
        [folder],
        [folder, "--prior-image", folder / "b/3"],
        [folder, "--prior-report", folder / "SR"],
        [folder / name for name in ("SR", "b/3", "a/1", "a/2")],
    ):
        found = json.loads(report(*arguments, "--explain").out)
        assert (found["observations"], found["follow_up"]) == (named["observations"], True)
        assert " ".join(word["text"] for word in found["explanation"]["words"]) == expected.report


def test_many_studies_give_a_line_each_past_bad_files(report, folder):
    write_report(folder / "SR", PRIOR_TEXT, **THEN)
    write_image(folder / "beta1", **visit(3, "20240201", patient=BETA))
    write_image(folder / "beta2", **visit(4, "20240401", patient=BETA))
    write_image(folder / "ct", **visit(5, "20240220"), Modality="CT")
    write_image(folder / "state", **NOW, SOPClassUID=uid.GrayscaleSoftcopyPresentationStateStorage)
    cut = write_image(folder / "cut", **visit(6, "20240501", patient=BETA))
    cut.write_bytes(cut.read_bytes()[:-100])
    (folder / "0").write_bytes((folder / "a/2").read_bytes()[:-100])
    (folder / "junk.txt").write_text("not an image")
    outcome = report(folder)
    lines = {name.removeprefix(f"{folder}/"): line for name, line in lines_of(outcome.out).items()}
    assert outcome.status == 0 and "PHANTOM" not in outcome.out + outcome.err and "presentation state" in outcome.err
    assert {name for name, line in lines.items() if "error" in line} == {"0", "ct", "cut", "junk.txt"}
    follow_ups = {name: line["follow_up"] for name, line in lines.items() if "report" in line}
    assert follow_ups == {"a/2": True, "b/3": False, "beta1": False, "beta2": False}
    assert [(prior["study_uid"], prior["days_before"]) for prior in lines["a/2"]["priors"]] == [("1.2.3.1", 30)]
    assert lines["beta2"]["priors"] == [] and "not its report" in lines["beta2"]["warnings"][0]
    assert report(folder, "--out", folder.parent / "all.jsonl").out == ""
    assert (folder.parent / "all.jsonl").read_text() == outcome.out


def test_each_study_gets_a_safely_named_file_and_no_draft_becomes_a_prior(report, folder):
    for name in ("x", "y"):
        write_image(folder / name, **visit(0, "20240101", patient={"PatientID": name}) | {"StudyInstanceUID": "../up"})
    assert report(folder, "--format", "fhir", "--out", folder.parent / "fhir").status == 0
    names = {path.name.removesuffix(".draft.fhir.json") for path in (folder.parent / "fhir").glob("[!.]*")}
    assert names == {"1.2.3.1", "1.2.3.2", "up", "up-2"}
    assert report(folder / "b/3", "--format", "sr", "--out", folder / "draft.dcm").status == 0
    assert not lines_of(report(folder).out)[str(folder / "a/2")]["follow_up"]


def test_corrections_reach_the_pipeline(report, pipeline, folder):
    history = {"prior_image": folder / "b/3", "prior_report": PRIOR_TEXT}
    expected = pipeline.report(folder / "a/2", **history, observations={"Edema": "positive"}, progressions=["worse"])
    write_report(folder / "SR", PRIOR_TEXT, **THEN)
    draft = json.loads(
        report(folder, "--observation", "edema = Positive", "--progression", "worse", "--format", "json").out
    )
    assert draft | {"warnings": []} == expected.as_dict() | {"warnings": []}
    assert [each["name"] for each in draft["observations"] if each["corrected"]] == ["Edema"]


def test_several_pngs_are_one_study_and_their_sr_comes_with_its_image(report, tmp_path):
    paths = [tmp_path / "z.png", tmp_path / "a.png"]
    Image.linear_gradient("L").save(paths[0])
    Image.radial_gradient("L").save(paths[1])
    both, alone = (json.loads(report(*given, "--format", "json").out) for given in (paths, paths[:1]))
    assert both["observations"] == alone["observations"] and "one view" in both["warnings"][0]
    assert report(paths[0], "--format", "sr", "--out", tmp_path / "out" / "draft.dcm").status == 0
    written = {dataset.Modality == "SR": dataset for dataset in map(pydicom.dcmread, (tmp_path / "out").glob("[!.]*"))}
    assert written[False].SOPInstanceUID in str(written[True])


def test_mistakes_get_one_message_and_inputs_stay_intact(report, folder, tiny_run, tmp_path):
    write_image(folder / "beta", **visit(3, "20240201", patient=BETA))
    (tmp_path / "link").symlink_to(folder)
    (tmp_path / "empty").mkdir()
    image = folder / "a/2"
    before = image.read_bytes()
    for arguments, message in [
        ([image, "--out", tmp_path / "link/a/2"], "one of the inputs"),
        ([folder, "--out", image, "--overwrite"], "one of the inputs"),
        ([image, "--out", tiny_run / "model/settings.json"], "one of the inputs"),
        ([folder, "--format", "html"], "--out FOLDER"),
        ([folder, "--observation", "Edema=positive"], "applies to one study"),
        ([image, "--observation", "Edema"], "lacks a finding or its value"),
        ([image, "--observation", "Edema=positive", "--observation", "Edema=negative"], "twice"),
        ([image, "--progression", "worse", "--progression", "Edema=better"], "not both"),
        ([image, "--prior-image", folder / "b/3"], "prior report is missing"),
        ([tmp_path / "empty"], "no chest radiograph"),
    ]:
        outcome = report(*arguments)
        assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1) and message in outcome.err
    assert image.read_bytes() == before


def test_an_sr_is_not_printed_to_a_terminal(report, folder, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    outcome = report(folder / "a/2", "--format", "sr")
    assert (outcome.status, outcome.out) == (2, "") and "binary" in outcome.err


@pytest.mark.parametrize("name", ["cr_monochrome1_15bit_jpeg2000.dcm", "dx_monochrome2_8bit.dcm"])
def test_real_radiographs_get_an_sr_in_their_study(report, shared, tmp_path, name):
    source = shared / "data" / "dicom" / name
    outcome = report(source, "--format", "sr", "--out", tmp_path / "draft.dcm")
    assert outcome.status == 0 and all(line.startswith("Warning: The text") for line in outcome.err.splitlines())
    assert pydicom.dcmread(tmp_path / "draft.dcm").StudyInstanceUID == pydicom.dcmread(source).StudyInstanceUID


def test_one_study_goes_into_a_folder_that_exists(report, folder, tmp_path):
    (out := tmp_path / "drafts").mkdir()
    assert report(folder / "a/2", "--out", out).out == f"{out / '1.2.3.2.draft.txt'}\n"


def test_a_second_run_passes_over_its_own_lines(report, folder):
    assert "error: 0" in report(folder, "--out", folder / "all.jsonl").err
    assert "error: 0" in report(folder, "--out", folder / "all.jsonl").err


def test_a_pipe_is_not_replaced_and_a_misleading_suffix_gets_a_warning(report, folder, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    assert "is a pipe" in report(folder / "a/2", "--out", pipe).err and pipe.is_fifo()
    assert "--format sr" in report(folder / "a/2", "--out", tmp_path / "draft.dcm").err


def test_a_report_typed_in_place_of_its_file_is_not_repeated(report, folder):
    outcome = report(folder, "--prior-report", PRIOR_TEXT)
    assert outcome.status == 2 and "save the text in a file" in outcome.err and "effusion" not in outcome.err


def test_half_a_named_prior_finds_the_other_by_accession(report, folder):
    write_image(folder / "b/3", **visit(1, "20240131", "0800"), AccessionNumber="X1")
    write_image(folder / "b/4", **visit(4, "20240131", "2000"), AccessionNumber="X2")
    write_report(folder / "SR", PRIOR_TEXT, **visit(9, "20240131"), AccessionNumber="X1")
    image, text = ("--prior-image", folder / "b/3"), ("--prior-report", folder / "SR")
    both, *halves = (report(folder, *named, "--explain").out for named in (image + text, image, text))
    assert json.loads(both)["follow_up"] and halves == [both, both]


def test_an_earlier_study_does_not_stand_in_for_an_unusable_latest_one(report, folder):
    write_report(folder / "SR", PRIOR_TEXT, **THEN)
    write_image(folder / "raw", **visit(3, "20240401"), PresentationIntentType="FOR PROCESSING")
    outcome = report(folder, "--observation", "Edema=positive")
    assert (outcome.status, outcome.out) == (2, "") and "latest study cannot be drafted" in outcome.err
    assert "error" in lines_of(report(folder).out)[str(folder / "raw")]


@pytest.mark.parametrize("damage", [lambda content: b"", lambda content: bytes(900), lambda content: content[:200]])
def test_a_file_without_a_header_may_be_the_latest_study(report, tmp_path, damage):
    write_image(tmp_path / "patient/2023/IM1", **THEN)
    latest = write_image(tmp_path / "patient/2024/IM2", **NOW)
    latest.write_bytes(damage(latest.read_bytes()))
    outcome = report(tmp_path / "patient", "--format", "sr", "--out", tmp_path / "draft.dcm")
    assert outcome.status == 2 and "IM2" in outcome.err and not (tmp_path / "draft.dcm").exists()


@pytest.mark.parametrize("raw", [True, False])
def test_an_older_study_does_not_stand_in_for_an_unusable_prior(report, folder, raw):
    write_report(folder / "SR", PRIOR_TEXT, **THEN)
    between = write_image(folder / "between", **visit(3, "20240215"), PresentationIntentType="FOR PROCESSING")
    if not raw:
        between.write_bytes(b"")
    line = lines_of(report(folder, "--format", "json").out)[str(folder / "a/2")]
    assert (line["follow_up"], line["priors"]) == (False, []) and "no older study" in line["warnings"][0]


def test_a_lateral_png_joins_its_frontal_and_is_never_drafted(report, tmp_path):
    Image.linear_gradient("L").save(tmp_path / "frontal.png")
    for name in ("lateral.png", "other_lat.png"):
        Image.radial_gradient("L").save(tmp_path / name)
    lines = lines_of(report(tmp_path).out)
    assert {Path(name).name: "report" in line for name, line in lines.items()} == {
        "frontal.png": True,
        "other_lat.png": False,
    }


def test_only_the_same_studys_unedited_draft_is_replaced(report, folder, tmp_path):
    (signed := folder / "report.txt").write_text("Signed by the radiologist.")
    old = write_image(tmp_path / "old.dcm", **THEN)
    for out, options in ((signed, [folder / "a"]), (old, [folder / "a/2", "--format", "sr"])):
        before, outcome = out.read_bytes(), report(*options, "--out", out)
        assert (outcome.status, out.read_bytes()) == (2, before) and out.name in outcome.err
    assert report(folder / "a/2", "--out", signed, "--overwrite").status == 0
    assert [report(folder / name, "--out", signed).status for name in ("a/2", "b/3")] == [0, 2]


def test_two_patients_files_of_one_name_keep_a_draft_each(report, tmp_path):
    for patient, picture in (("p1", Image.linear_gradient), ("p2", Image.radial_gradient)):
        (tmp_path / patient).mkdir()
        picture("L").save(tmp_path / patient / "chest.png")
    outcomes = [report(tmp_path / name / "chest.png", "--out", f"{tmp_path}/out/") for name in ("p1", "p2", "p1")]
    names = [Path(outcome.out.strip()).name for outcome in outcomes]
    assert names == ["chest.draft.txt", "chest-2.draft.txt", "chest.draft.txt"]


@pytest.mark.parametrize("options", [["--out", "all.jsonl"], ["--format", "sr", "--out", "out/"]])
def test_an_interrupted_batch_keeps_its_drafts_and_redoes_only_what_changed(
    report, pipeline, folder, monkeypatch, options
):
    monkeypatch.chdir(folder.parent)
    monkeypatch.setattr(Pipeline, "batch_size", 1)
    draft, calls = pipeline._model.draft, []

    def interrupted_at_the_second(cases, images=None):
        calls.append(cases)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return draft(cases)

    monkeypatch.setattr(pipeline._model, "draft", interrupted_at_the_second)
    first = Path("all.jsonl" if len(options) == 2 else "out/1.2.3.1.draft.dcm")
    assert report(folder, *options).status != 0
    finished = first.read_bytes()
    lines = report(folder, *options).out or first.read_text()
    assert finished and first.read_bytes().startswith(finished) and (len(calls), len(lines.splitlines())) == (3, 2)
    write_report(folder / "SR", PRIOR_TEXT, **THEN)
    write_image(folder / "beta", **visit(3, "20240201", patient=BETA))
    lines = report(folder, *options).out or first.read_text()
    assert [json.loads(line)["follow_up"] for line in lines.splitlines()] == [False, True, False] and len(calls) == 5


def test_studies_are_drafted_together_as_each_would_be_alone(report, pipeline, folder, monkeypatch):
    write_report(folder / "SR", PRIOR_TEXT, **THEN)
    write_image(folder / "beta", **visit(3, "20240201", patient=BETA))
    draft, sizes, fails = pipeline._model.draft, [], []

    def counted(cases, images=None):
        sizes.append(len(cases))
        if fails and any(case.prior for case in cases):
            raise RecapError("The prompt is too long.")
        return draft(cases)

    monkeypatch.setattr(pipeline._model, "draft", counted)
    together = lines_of(report(folder, "--format", "json").out)
    assert sizes == [3]
    follow_up = together.pop(str(folder / "a/2"))
    alone = pipeline.report(folder / "a/2", prior_image=folder / "b/3", prior_report=PRIOR_TEXT)
    assert follow_up["report"] == alone.report
    fails.append(True)
    apart = lines_of(report(folder, "--format", "json").out)
    assert apart.pop(str(folder / "a/2"))["error"] == "The prompt is too long."
    assert [line["report"] for line in apart.values()] == [line["report"] for line in together.values()]


def test_only_a_new_draft_of_the_same_study_replaces_a_line(report, tmp_path):
    inbox, out = tmp_path / "inbox", tmp_path / "drafts.jsonl"

    def drafted():
        report(inbox, "--format", "json", "--out", out)
        return [line["study_uid"] for line in map(json.loads, out.read_text().splitlines()) if "report" in line]

    write_image(inbox / "IM1", **THEN)
    assert drafted() == ["1.2.3.1"]
    write_image(inbox / "IM1", **visit(3, "20240201", patient=BETA))
    assert drafted() == ["1.2.3.1", "1.2.3.3"]
    (inbox / "IM1").write_bytes(b"")
    write_image(inbox / "IM2", **THEN, ViewPosition="AP")
    assert drafted() == ["1.2.3.3", "1.2.3.1"]
