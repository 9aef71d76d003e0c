import shutil
from pathlib import Path

import pandas as pd
import pytest

from recap.core.errors import RecapError
from recap.core.studies.store import load_corpus
from recap.core.studies.study import SPLITS
from recap.prepare.builder import prepare_corpus
from recap.prepare.formats import format_names
from recap.prepare.formats.openi import archives
from recap.prepare.options import ReaderOptions
from tests.invented.tables import FORMATS, invent_visits, pack_openi, write_download


@pytest.mark.parametrize("name", FORMATS)
def test_each_download_gives_its_visits_in_three_splits(name, tmp_path):
    source = write_download(name, tmp_path)
    corpus = prepare_corpus(name, source, ReaderOptions())
    visits = {(visit.patient, visit.order): visit for visit in invent_visits()}
    earlier = {key: visits.get((key[0], key[1] - 1)) if name in ("csv", "chexpert-plus") else None for key in visits}
    found = [(study.report, getattr(corpus.prior_of(study), "report", "")) for study in corpus.studies]
    assert sorted(found) == sorted((v.findings, getattr(earlier[key], "findings", "")) for key, v in visits.items())
    assert all(corpus.split(split) for split in SPLITS)
    assert len({(s.patient_id, s.split) for s in corpus.studies}) == len({s.patient_id for s in corpus.studies})
    assert all(study.images[0].view != "lateral" and len(study.images) == 2 for study in corpus.studies)

    by_image = prepare_corpus(name, source, ReaderOptions(unit="image", sections=("impression",)))
    assert sorted(study.report for study in by_image.studies) == sorted(2 * [v.impression for v in visits.values()])


def test_kaggles_projections_give_openi_its_views(tmp_path):
    source = write_download("openi", tmp_path, patients=1)
    first, second = (image.path for image in prepare_corpus("openi", source, ReaderOptions()).studies[0].images)
    names = [Path(path).stem.removeprefix("CXR") for path in (first, second)]
    table = f"uid,filename,projection\n1,{names[0]}.dcm.png,Lateral\n1,{names[1]}.dcm.png,Frontal"
    (source / "indiana_projections.csv").write_text(table)
    images = prepare_corpus("openi", source, ReaderOptions()).studies[0].images
    assert [(image.path, image.view) for image in images] == [(second, "frontal"), (first, "lateral")]


def test_chexpert_plus_is_tested_on_its_validation_patients(tmp_path):
    corpus = prepare_corpus("chexpert-plus", write_download("chexpert-plus", tmp_path), ReaderOptions())
    assert {study.patient_id for study in corpus.split("test")} == {"patient00001", "patient00002"}


@pytest.fixture
def packed(tmp_path):
    folder = write_download("openi", tmp_path / "loose", patients=1)
    (folder / "ecgen-radiology" / "cut.xml").write_text("<eCitation>")
    return pack_openi(folder, tmp_path / "packed")


def test_archives_give_the_same_corpus_with_its_images_inside(cli, packed, tmp_path):
    loose = prepare_corpus("openi", tmp_path / "loose", ReaderOptions())
    for source in (packed, packed / "NLMCXR_reports.tgz"):
        assert cli("prepare", "openi", source, "--out", tmp_path / "c").status == 0
    shutil.move(tmp_path / "c", tmp_path / "moved")
    corpus = load_corpus(tmp_path / "moved")
    assert corpus.content_hash == loose.content_hash
    assert all(Path(s.image).is_file() and Path(s.image).is_relative_to(tmp_path / "moved") for s in corpus.studies)
    assert [(exclusion.id, exclusion.reason) for exclusion in corpus.exclusions] == [("cut.xml", "bad XML")]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["loose", "moved", "packed"]


@pytest.mark.parametrize("damage", ["page", "cut", "size"])
def test_a_bad_archive_gets_a_message_and_leaves_nothing(cli, packed, tmp_path, monkeypatch, damage):
    archive = packed / "NLMCXR_png.tgz"
    if damage == "size":
        monkeypatch.setattr(archives, "MAX_MEMBERS", 6)
    else:
        archive.write_bytes(b"<html>Maintenance</html>" if damage == "page" else archive.read_bytes()[:-200])
    outcome = cli("prepare", "openi", packed, "--out", tmp_path / "c")
    assert outcome.status == 2
    assert f"{archive} {'is over a limit' if damage == 'size' else 'cannot be read'}" in outcome.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["loose", "packed"]


def test_the_help_names_every_format(cli):
    text = "".join(cli("prepare", "--help").out.split())
    assert [name for name in format_names() if name not in text] == []


def test_the_three_layouts_of_iu_hold_the_same_text(real_data):
    def texts(name, folder):
        corpus = prepare_corpus(name, real_data / folder, ReaderOptions())
        return {study.id.split("_")[0]: study.report for study in corpus.studies}

    openi, kaggle, r2gen = texts("openi", "openi"), texts("iu-kaggle", "iu_kaggle"), texts("r2gen", "iu_xray")
    shared = openi.keys() & kaggle.keys() & r2gen.keys()
    assert len(shared) > 2900
    assert [name for name in shared if not openi[name] == kaggle[name] == r2gen[name]] == []
    assert openi == kaggle


def test_the_covid_table_gives_pairs_in_time_order(real_data):
    columns = {"id": "filename", "image": "filename", "report": "clinical_notes", "order": "offset"}
    options = ReaderOptions(images=real_data / "covid" / "images", columns=columns)
    corpus = prepare_corpus("csv", real_data / "covid" / "metadata.csv", options)
    pairs = [(corpus.prior_of(study), study) for study in corpus.studies if study.prior_id]
    assert len(pairs) >= 70
    assert all(prior.order < study.order and prior.patient_id == study.patient_id for prior, study in pairs)


def test_kaggles_uids_as_a_spreadsheet_leaves_them(tmp_path):
    table = write_download("iu-kaggle", tmp_path, patients=1) / "indiana_reports.csv"
    clean, text = prepare_corpus("iu-kaggle", tmp_path, ReaderOptions()), table.read_text()
    table.write_text(text.replace(",invented", ".0,invented"))
    assert prepare_corpus("iu-kaggle", tmp_path, ReaderOptions()).content_hash == clean.content_hash
    table.write_text(text + "1.05E+02,invented,Clear.,Normal.")
    with pytest.raises(RecapError, match="line 5: a spreadsheet has rounded the uid"):
        prepare_corpus("iu-kaggle", tmp_path, ReaderOptions())


@pytest.mark.parametrize("layout", [lambda number: "PNG/PNG", lambda number: f"png_chunk_{number % 5}/PNG"])
def test_chexpert_plus_as_its_zips_unpack_and_with_its_invented_dates(tmp_path, layout):
    source = write_download("chexpert-plus", tmp_path)
    plain = prepare_corpus("chexpert-plus", source, ReaderOptions())
    table = next(tmp_path.rglob("df_chexpert_plus*.csv"))
    for number, image in enumerate(sorted(tmp_path.rglob("*.png"))):
        moved = table.parent.joinpath(layout(number), *image.parts[-4:])
        moved.parent.mkdir(parents=True, exist_ok=True)
        image.rename(moved)
    rows = pd.read_csv(table, dtype=str, na_filter=False)
    assert rows["path_to_image"].str.rpartition("/")[0].duplicated().any()
    rows["section_findings"] = [
        text.strip() and f"Dated 3/{n % 28 + 1}/2004. {text}" for n, text in enumerate(rows["section_findings"])
    ]
    rows.to_csv(table, index=False)
    shipped = prepare_corpus("chexpert-plus", source, ReaderOptions())
    assert [(s.id, s.prior_id, len(s.images)) for s in shipped.studies] == [
        (s.id, s.prior_id, len(s.images)) for s in plain.studies
    ]
