"""IU X-Ray as Kaggle has it: a table of reports, a table of projections, and images/images_normalized/."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from recap.core.studies.corpus import Exclusion
from recap.core.studies.study import StudyImage
from recap.core.studies.views import frontal_first, parse_view
from recap.core.tabular.cells import is_blank
from recap.core.tabular.reading import read_table
from recap.prepare.options import ReaderOptions
from recap.prepare.records import Record, Source
from recap.prepare.rows import find_table, image_path, ragged_rows, samples_of
from recap.reports.sections import MAIN_SECTIONS, target_of, without_placeholders

ACCEPTS = frozenset({"images", "sections", "unit"})

_CONTEXT = ("indication", "comparison")


def read(source: Path, options: ReaderOptions) -> Source:
    path = find_table(source, "indiana_reports")
    reports = read_table(path, required=("uid", *MAIN_SECTIONS), optional=_CONTEXT, skip_ragged=True)
    projections = read_table(
        find_table(path.parent, "indiana_projections"), required=("uid", "filename", "projection"), skip_ragged=True
    )
    root, names = (options.images or path.parent).resolve(), options.sections or ("findings",)
    folders = (root / "images" / "images_normalized", root / "images_normalized", root / "images")
    folder = next(filter(Path.is_dir, folders), root)
    images = defaultdict(set)
    for row in projections.rows:
        images[row["uid"]].add(StudyImage(image_path(folder, row["filename"]), parse_view(row["projection"])))

    def records() -> Iterator[Record | Exclusion]:
        yield from ragged_rows(reports) + ragged_rows(projections)
        for uid in sorted(images.keys() - {row["uid"] for row in reports.rows}):
            yield Exclusion(f"CXR{uid}", "no report", projections.path.name)
        for row in sorted(reports.rows, key=lambda row: row["uid"]):
            uid, origin = row["uid"], reports.origin(row.line)
            if is_blank(uid):
                yield Exclusion(origin, "bad row", "it has no uid")
                continue
            sections = without_placeholders(
                {name: row[name] for name in (*_CONTEXT, *MAIN_SECTIONS) if not is_blank(row.get(name))}
            )
            study = Record(
                id=f"CXR{uid}",  # Open-i's name for it.
                patient_id=f"CXR{uid}",  # The collection has one study a patient.
                origin=origin,
                split=None,
                images=frontal_first(images.get(uid, ())),
                report=target_of(sections, names),
                sections=sections,
                extra=reports.other_cells(row),
            )
            yield from samples_of(study, options.unit)

    unit = options.unit or "study"
    return Source(
        format="iu-kaggle", path=path, image_folder=folder, records=records(), sections="+".join(names), unit=unit
    )
