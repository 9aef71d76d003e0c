import csv
import io
import shutil
import string
import subprocess

import pytest

from recap.experiments.tables.formats import csv_of, latex_document, latex_text, markdown
from recap.experiments.tables.results import Figure
from recap.experiments.tables.table import Line, ResultsTable

NAMES = ["=1+1", r"\input{x} 50% a_b", "[a](b) <b>|\n*c*", "é中ø\x00", string.punctuation]
FIGURE = Figure(value=-0.25, low=-0.5, high=-0.0001, p_value=0.002)
TABLE = ResultsTable(
    "t", NAMES[1], "Model", ["F1"], [Line(name, [FIGURE], name) for name in NAMES], NAMES, (), NAMES[-1]
)


def test_names_stay_text_in_markdown():
    lines = [line for line in markdown(TABLE).splitlines() if line.startswith("|")]
    assert all(line.replace("\\\\", "").replace("\\|", "").count("|") == 3 for line in lines)
    assert r"| \[a\](b) \<b\>\| \*c\* " in "".join(lines)
    assert "-0.250 (p 0.002)" in lines[3] and "[-0.500, 0.000]" in lines[4]


def test_names_stay_text_and_figures_stay_numbers_in_csv():
    first = next(csv.DictReader(io.StringIO(csv_of([TABLE]))))
    assert (first["row"], first["group"], first["value"], first["deviation"]) == ("'=1+1", "'=1+1", "-0.25", "")


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="needs pdflatex")
def test_names_stay_text_in_latex(tmp_path):
    assert latex_text(NAMES[1]) == r"\textbackslash{}input\{x\} 50\% a\_b"
    assert latex_text(NAMES[3]) == r"\'{e}(U+4E2D)(U+00F8)"
    (tmp_path / "t.tex").write_text(latex_document([TABLE]))
    subprocess.run(["pdflatex", "-halt-on-error", "-interaction=batchmode", "t.tex"], cwd=tmp_path, check=True)
