"""`recap prepare`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from recap.cli.inspect import CONTACT_SHEET
from recap.core.settings.options import OverwriteOption

_FORMATS = (
    "csv, dicom, openi, iu-kaggle, r2gen, nih, chexpert, chexpert-plus, mimic-cxr, mimic-abn, longitudinal-mimic "
    "or ms-cxr-t"
)


def prepare(
    format_name: Annotated[str, Argument(metavar="FORMAT", help=f"The data set's layout: {_FORMATS}.")],
    source: Annotated[Path, Argument(metavar="SOURCE", help="The download's folder, or its main file.")],
    out: Annotated[Path, Option(metavar="CORPUS", help="A new or empty folder, or this source's corpus.")],
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="Each study's findings, as from CheXbert, CheXpert or MIMIC.")
    ] = None,
    priors: Annotated[
        Path | None, Option(metavar="FILE", help="Each follow-up's prior, as in temporal_ids.json.")
    ] = None,
    images: Annotated[Path | None, Option(metavar="FOLDER", help="The images, if they lie apart from SOURCE.")] = None,
    reports: Annotated[
        Path | None,
        Option(metavar="PATH", help="For dicom, a table or a folder of reports. Or MIMIC's, zipped or not."),
    ] = None,
    column: Annotated[
        list[str] | None, Option(metavar="FIELD=HEADER", help="The table's header for a field. May be repeated.")
    ] = None,
    sections: Annotated[
        str | None, Option(metavar="NAMES", help="The text to learn: findings, impression or findings+impression.")
    ] = None,
    unit: Annotated[str | None, Option(metavar="study|image", help="One sample a study, or one an image.")] = None,
    labeller: Annotated[
        str, Option(metavar="NAME", help="Labels the reports where no file does: rules, chexbert or chexbert:PATH.")
    ] = "rules",
    scene_graphs: Annotated[
        Path | None, Option(metavar="PATH", help="Take priors and progressions from Chest ImaGenome.")
    ] = None,
    radgraph: Annotated[Path | None, Option(metavar="FILE", help="Take spatial entities from RadGraph.")] = None,
    date_order: Annotated[str | None, Option(metavar="dmy|mdy", help="How to read a date such as 03/04/2020.")] = None,
    keep_column: Annotated[
        list[str] | None, Option(metavar="HEADER", help="Keep a column that may identify people. May be repeated.")
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Turn a data set into a corpus, which the other commands read."""
    from recap.core.studies.store import LEFT_OUT, check_replaceable, check_same_source, replace_corpus, unpacking_place
    from recap.core.tabular.reading import parse_columns
    from recap.prepare.builder import prepare_corpus
    from recap.prepare.caches import evict_images, evict_studies
    from recap.prepare.formats import format_named
    from recap.prepare.inspection.summary import summarise
    from recap.prepare.options import ReaderOptions, parse_section_names
    from recap.prepare.private_files import (
        erase_header_cache,
        header_cache_for,
        key_file,
        number_exclusions,
    )

    options = ReaderOptions(
        images=images,
        reports=reports,
        priors=priors,
        scene_graphs=scene_graphs,
        columns=parse_columns(column or ()),
        sections=None if sections is None else parse_section_names(sections),
        unit=_one_of("--unit", unit, ("study", "image")),
        date_order=_one_of("--date-order", date_order, ("dmy", "mdy")),
        keep_columns=tuple(keep_column or ()),
    )
    if not overwrite:
        check_same_source(out, format_named(format_name), source, as_typed=True)
    check_replaceable(out, overwrite=overwrite)
    with unpacking_place(out) as unpacked:
        options = replace(options, unpack_to=unpacked, header_cache=header_cache_for(out))
        corpus = prepare_corpus(format_name, source, options, labels=labels, labeller=labeller, radgraph=radgraph)
        if not overwrite:
            check_same_source(out, corpus.provenance.format, Path(corpus.provenance.source))
        corpus, left_out = number_exclusions(corpus)
        evict_studies(out, corpus, contact_sheet=out / CONTACT_SHEET)
        replace_corpus(corpus, out, unpacked=unpacked, documents=key_file(left_out), overwrite=overwrite)
    erase_header_cache(out)
    evict_images(out)
    print(summarise(corpus))
    if left_out:
        print(f"{LEFT_OUT} gives the file, row or study behind each number. It holds patient data.")
    print(f"Wrote {out} (content hash {corpus.content_hash}).")


def _one_of(flag: str, value: str | None, choices: tuple[str, ...]) -> Any:
    from recap.core.errors import unknown_name

    if value is not None and value.lower() not in choices:
        raise unknown_name(flag, value, choices)
    return value and value.lower()
