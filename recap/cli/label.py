"""`recap label`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recap.core.settings.options import OverwriteOption


def label(
    table: Annotated[Path, Argument(metavar="FILE.csv", help="A table with a report in each row.")],
    text_column: Annotated[str, Option(metavar="NAME", help="The header of the reports' column.")],
    out: Annotated[Path, Option(metavar="FILE.csv", help="The same table, with 14 more columns.")],
    labeller: Annotated[str, Option(metavar="NAME", help="rules, chexbert or chexbert:PATH.")] = "rules",
    overwrite: OverwriteOption = False,
) -> None:
    """Add CheXpert's 14 observations to a table of reports: 1 present, 0 denied, -1 uncertain, blank unmentioned."""
    from recap.reports.labellers import load_labeller
    from recap.reports.labellers.spreadsheet import add_labels

    reader = load_labeller(labeller)
    count, foreign = add_labels(table, out, text_column=text_column, labeller=reader, overwrite=overwrite)
    exception = f", but for {foreign:,} that are not in English" if foreign else ""
    print(f"Wrote {out}: {count:,} rows, labelled by {reader.name}{exception}.")
