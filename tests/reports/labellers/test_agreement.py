"""The labeller against labels that others made. The training split is the guard, so that test stays unseen."""

import re
import subprocess
import sys
from pathlib import Path

BENCHMARK = Path(__file__).resolve().parents[3] / "benchmarks" / "labeller.py"


def test_agreement_with_chexbert_and_mesh(real_data):
    command = [sys.executable, BENCHMARK, real_data, "--splits", "train"]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    (chexbert_macro, _), (_, mesh_micro) = re.findall(r"macro F1 ([\d.]+), micro F1 ([\d.]+)", output)
    assert float(chexbert_macro) >= 0.88
    assert float(mesh_micro) >= 0.83
