"""`recap review`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recap.core.errors import RecapError
from recap.core.settings.options import OverwriteOption


def review(
    run: Annotated[Path, Argument(metavar="RUN", help="A finished run or, with --corpus, a predictions file.")],
    out: Annotated[Path | None, Option(metavar="FOLDER", help="Where the pages go. Default: RUN/review.")] = None,
    corpus: Annotated[Path | None, Option(metavar="FOLDER", help="The corpus, if not where the run left it.")] = None,
    cases: Annotated[int, Option(metavar="N", min=1, max=200, help="Cases shown of each kind and finding.")] = 10,
    seed: Annotated[int, Option(metavar="N", help="Chooses the cases that are shown.")] = 0,
    overwrite: OverwriteOption = False,
) -> None:
    """Write pages of each finding's missed and invented cases, and those of a wrong side, size or direction."""
    from recap.core.console import note
    from recap.core.outputs import Output
    from recap.experiments.review.pages import INDEX, commonest_errors, write_review
    from recap.experiments.review.sources import load_drafts
    from recap.experiments.review.wording import TITLES

    if out is None and run.is_file():
        raise RecapError(f"{run} is a file, and not a run to put the pages in. Give --out FOLDER.")
    drafts, folder = load_drafts(run, corpus), out or run / "review"
    # By the way from the pages to the drafts, which stays the same when both are moved.
    output = Output(folder, f"review of {os.path.relpath(run.resolve(), folder.resolve())}", overwrite)
    reviews = write_review(drafts, output, most=cases, seed=seed)
    if commonest := commonest_errors(reviews):
        print(f"The commonest errors in {len(drafts.cases):,} studies:")
    for finding, group in commonest:
        print(f"{len(group.members):>7,}  {finding.finding}, {TITLES[group.name].lower()}")
    print(folder / INDEX)
    if not drafts.corpus.provenance.synthetic:
        note(f"{folder} holds patient data: images, reports, ids and dates.")
