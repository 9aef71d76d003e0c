"""MIMIC-CXR-JPG's images and tables, with the reports of MIMIC-CXR."""

from pathlib import Path

from recap.core.studies.corpus import Exclusion
from recap.prepare.mimic import scene_graphs
from recap.prepare.mimic.release import read_release
from recap.prepare.mimic.reports import find_reports, read_reports
from recap.prepare.mimic.samples import samples_of
from recap.prepare.options import ReaderOptions
from recap.prepare.records import Record, Source

ACCEPTS = frozenset({"images", "reports", "scene_graphs", "sections", "unit"})


def read(source: Path, options: ReaderOptions) -> Source:
    graphs = options.scene_graphs and scene_graphs.find_scene_graphs(options.scene_graphs)
    release = read_release(source, options.images)
    sections, unit = options.sections or ("findings",), options.unit or "study"
    reports_path = find_reports(options.reports, release.folder, source)
    reports = read_reports(reports_path, release.exams, sections, release.notes)
    entries: list[Record | Exclusion] = []
    for exam in release.exams.values():
        # In the paper's experiment, a prior must have the target sections too.
        entries += samples_of(exam, reports[exam.id], unit, reserve=not graphs)
    if graphs:
        records = [entry for entry in entries if isinstance(entry, Record)]
        entries += scene_graphs.link_by_scene_graphs(graphs, release, records)
    return Source(
        format="mimic-cxr",
        path=source,
        image_folder=release.image_folder,
        records=[*release.exclusions, *entries],
        sections="+".join(sections),
        unit=unit,
        priors=scene_graphs.PRIORS if graphs else "time",
        notes=release.notes,
    )
