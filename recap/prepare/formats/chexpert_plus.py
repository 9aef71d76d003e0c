"""CheXpert Plus: one table with a row an image, and the images as PNG, DICOM or CheXpert's own JPEG."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path

from recap.core.studies.corpus import Exclusion
from recap.core.studies.study import StudyImage
from recap.core.studies.views import first_known_view
from recap.core.tabular.cells import is_blank, parse_number, parse_split
from recap.core.tabular.reading import Row, read_table
from recap.prepare.options import ReaderOptions
from recap.prepare.records import Record, Source
from recap.prepare.rows import find_table, image_path, merge_rows, ragged_rows
from recap.reports.labellers.rules import mentions
from recap.reports.sections import MAIN_SECTIONS, target_of, without_placeholders

ACCEPTS = frozenset({"images", "sections", "unit"})

_DEEPEST_FOLDER = 4
_ORDER = "patient_report_date_order"
_SECTIONS = (*MAIN_SECTIONS, "comparison", "clinical_history", "history", "technique")
_REQUIRED = ("path_to_image", "deid_patient_id", _ORDER, "section_findings", "section_impression", "split")
_OPTIONAL = ("frontal_lateral", "ap_pa", *(f"section_{name}" for name in _SECTIONS))
_TEXT_COLUMNS = ("report", "section")  # They repeat the sections, and would double the corpus.
# No test split is published, so the validation patients take its place, and the builder draws others for val.
_SPLITS: dict[str | None, str] = {"train": "train", "val": "test", "test": "test"}


def read(source: Path, options: ReaderOptions) -> Source:
    path = find_table(source, "df_chexpert_plus*")
    table = read_table(path, required=_REQUIRED, optional=_OPTIONAL, skip_ragged=True)
    root = (options.images or path.parent).resolve()
    folders, suffix = _find_images(root, table.rows)
    names = options.sections or ("findings",)

    def record(row: Row) -> Record | Exclusion:
        origin, stem, split = table.origin(row.line), _stem(row), parse_split(row["split"])
        if stem.count("/") < 2 or split is None:
            cause = "the split is not train or valid" if split is None else "the path names no patient and study"
            return Exclusion(origin, "bad row", cause)
        sections = without_placeholders(
            {name: text for name in _SECTIONS if not is_blank(text := row.get(f"section_{name}"))}
        )
        view = first_known_view(row.get("ap_pa"), row.get("frontal_lateral"))
        others = table.other_cells(row).items()
        return Record(
            id="_".join(stem.split("/")[-3:-1]),
            origin=origin,
            patient_id=row["deid_patient_id"],
            split=_SPLITS[split],
            images=(StudyImage(_locate(folders, stem + suffix), view),),
            report=target_of(sections, names),
            sections=sections,
            order=parse_number(row[_ORDER]),
            extra={name: cell for name, cell in others if not name.lower().startswith(_TEXT_COLUMNS)},
        )

    return Source(
        format="chexpert-plus",
        path=path,
        image_folder=folders[0] if len(folders) == 1 else root,
        records=[*ragged_rows(table), *merge_rows(_with_one_wording(map(record, table.rows)), options.unit)],
        sections="+".join(names),
        unit=options.unit or "study",
        priors="order",
        completes_splits=True,
    )


def _stem(row: Row) -> str:
    return row["path_to_image"].replace("\\", "/").rsplit(".", 1)[0]


def _with_one_wording(rows: Iterable[Record | Exclusion]) -> Iterator[Record | Exclusion]:
    """The set was de-identified row by row, so the rows of one study differ in their invented dates and names."""
    entries = list(rows)
    records = sorted((row for row in entries if isinstance(row, Record)), key=lambda row: row.images[0].path)
    first: dict[str, Record] = {}
    for row in records:
        kept = first.setdefault(row.id, row) if row.report else row
        if kept.report != row.report and mentions(kept.report) == mentions(row.report):
            row.report, row.sections = kept.report, kept.sections
    return iter(entries)


def _find_images(root: Path, rows: Sequence[Row]) -> tuple[list[Path], str]:
    """The folders that hold train and valid: the five zips unpack to PNG/PNG, or to a folder each.

    The table says .jpg whichever release was downloaded. Try rows from all over it: downloads may be partial.
    """
    stems = [_stem(row) for row in rows[:: len(rows) // 2000 + 1]]
    splits = {stem.partition("/")[0] for stem in stems} | {"train", "valid"}
    folders, level = [], [root]
    for _ in range(_DEEPEST_FOLDER):
        folders += [folder for folder in level if any((folder / split).is_dir() for split in splits)]
        level = sorted(child for folder in level for child in folder.glob("*/") if child.name not in splits)
    for suffix in (".png", ".jpg", ".dcm"):
        if any(Path(image_path(folder, stem + suffix)).is_file() for stem, folder in product(stems, folders)):
            return folders, suffix
    return [root], ".png"


def _locate(folders: Sequence[Path], name: str) -> str:
    paths = [image_path(folder, name) for folder in folders]
    return next((path for path in paths[:-1] if Path(path).is_file()), paths[-1])
