"""`recap prepare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def prepare(
    format_name: Annotated[str, Argument(metavar="FORMAT", help="The data set's layout: r2gen.")],
    source: Annotated[Path, Argument(metavar="SOURCE", help="annotation.json, or the folder that holds it.")],
    out: Annotated[Path, Option(metavar="CORPUS", help="A new or empty folder, or a corpus to replace.")],
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="A table of id and the 14 findings, such as id2tag.csv.")
    ] = None,
    priors: Annotated[
        Path | None, Option(metavar="FILE", help="Each follow-up's prior, as in temporal_ids.json.")
    ] = None,
    images: Annotated[
        Path | None, Option(metavar="FOLDER", help="Where image paths start. [default: SOURCE/images]")
    ] = None,
    labeller: Annotated[str, Option(metavar="NAME", help="Labels the reports where no file does.")] = "rules",
) -> None:
    """Turn a data set into a corpus, which the other commands read."""
    from recap.core.errors import unknown_name
    from recap.core.readers.builder import build_corpus
    from recap.core.readers.r2gen import read_r2gen
    from recap.core.studies.store import check_replaceable, replace_corpus
    from recap.core.studies.summary import summarise

    readers = {"r2gen": read_r2gen}
    reader = readers.get(format_name.lower())
    if reader is None:
        raise unknown_name("format", format_name, readers)
    check_replaceable(out)
    corpus = build_corpus(reader(source, images=images, priors=priors), labels=labels, labeller=labeller)
    replace_corpus(corpus, out)
    print(summarise(corpus))
    print(f"Wrote {out} (content hash {corpus.content_hash}).")
