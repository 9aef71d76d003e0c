"""`recap inspect`."""

from recap.core.settings.options import CorpusArgument, OverwriteOption

CONTACT_SHEET = "contact_sheet.png"


def inspect(folder: CorpusArgument, overwrite: OverwriteOption = False) -> None:
    """Count what a corpus holds and lacks, and draw a contact sheet of its pairs."""
    from recap.core.console import warn
    from recap.core.outputs import Output
    from recap.core.studies.store import load_corpus
    from recap.prepare.inspection.contact_sheet import choose_studies, write_contact_sheet
    from recap.prepare.inspection.description import describe

    corpus = load_corpus(folder)
    print(describe(corpus))
    studies, path = choose_studies(corpus), folder / CONTACT_SHEET
    try:
        write_contact_sheet(corpus, studies, Output(path, "contact sheet", overwrite))
    except OSError as error:  # A shared corpus is often read-only.
        warn(f"{path} cannot be written: {error.strerror}.")
        return
    shown = "prior/current pairs" if studies[0].prior_id else "first visits, as there are no pairs"
    print(f"\nWrote {path} ({len(studies)} {shown}).")
