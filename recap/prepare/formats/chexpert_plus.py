"""CheXpert Plus: one table with a row an image, and the images as PNG, DICOM or CheXpert's own JPEG."""

from collections.abc import Sequence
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
from recap.reports.sections import MAIN_SECTIONS, target_of

ACCEPTS = frozenset({"images", "sections", "unit"})

_ORDER = "patient_report_date_order"
_SECTIONS = (*MAIN_SECTIONS, "comparison", "clinical_history", "history", "technique")
_REQUIRED = ("path_to_image", "deid_patient_id", _ORDER, "section_findings", "section_impression", "split")
_OPTIONAL = ("frontal_lateral", "ap_pa", *(f"section_{name}" for name in _SECTIONS))
_TEXT_COLUMNS = ("report", "section")  # They repeat the sections, and would double the corpus.
# No test split is published, so the validation patients take its place, and the builder draws others for val.
_SPLITS: dict[str | None, str] = {"train": "train", "val": "test", "test": "test"}


def read(source: Path, options: ReaderOptions) -> Source:
    path = find_table(source, "df_chexpert_plus*.csv")
    table = read_table(path, required=_REQUIRED, optional=_OPTIONAL, skip_ragged=True)
    folder, suffix = _find_images((options.images or path.parent).resolve(), table.rows)
    names = options.sections or ("findings",)

    def record(row: Row) -> Record | Exclusion:
        origin, stem, split = table.origin(row.line), _stem(row), parse_split(row["split"])
        if stem.count("/") < 2 or split is None:
            cause = "the split is not train or valid" if split is None else "the path names no patient and study"
            return Exclusion(origin, "bad row", cause)
        sections = {name: text for name in _SECTIONS if not is_blank(text := row.get(f"section_{name}"))}
        view = first_known_view(row.get("ap_pa"), row.get("frontal_lateral"))
        others = table.other_cells(row).items()
        return Record(
            id="_".join(stem.split("/")[-3:-1]),
            origin=origin,
            patient_id=row["deid_patient_id"],
            split=_SPLITS[split],
            images=(StudyImage(image_path(folder, stem + suffix), view),),
            report=target_of(sections, names),
            sections=sections,
            order=parse_number(row[_ORDER]),
            extra={name: cell for name, cell in others if not name.lower().startswith(_TEXT_COLUMNS)},
        )

    return Source(
        format="chexpert-plus",
        path=path,
        image_folder=folder,
        records=[*ragged_rows(table), *merge_rows(map(record, table.rows), options.unit)],
        sections="+".join(names),
        unit=options.unit or "study",
        priors="order",
        completes_splits=True,
    )


def _stem(row: Row) -> str:
    return row["path_to_image"].replace("\\", "/").rsplit(".", 1)[0]


def _find_images(root: Path, rows: Sequence[Row]) -> tuple[Path, str]:
    """The table says .jpg whichever release was downloaded. Try rows from all over it: downloads may be partial."""
    stems = [_stem(row) for row in rows[:: len(rows) // 2000 + 1]]
    folders = filter(Path.is_dir, (root, root / "PNG", root / "DICOM"))
    for suffix, folder in product((".png", ".jpg", ".dcm"), folders):
        if any(Path(image_path(folder, stem + suffix)).is_file() for stem in stems):
            return folder, suffix
    return root, ".png"
