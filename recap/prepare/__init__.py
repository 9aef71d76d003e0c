"""How a data set becomes a corpus:

    the user's files --formats/--> a `Source` of `Record`s --steps/--> a `Corpus`

builder.py runs both. A format's reader only says what its files state (records.py). The steps, which are the same
for all formats, screen, split, link and label the records. inspection/ describes the result.

To add a format, put one file or folder in formats/: `my_set.py` is `recap prepare my-set`. It needs
`read(source: Path, options: ReaderOptions) -> Source`, and `ACCEPTS`, the fields of `ReaderOptions` that it uses.
formats/iu_kaggle.py is a short example. Then name it in the help of recap/cli/prepare.py.

Readers share rows.py (tables with a row an image) and mimic/ (MIMIC-CXR and the data sets that annotate it).
"""
