"""The labeller against labels that others made. The training split is the guard, so that test stays unseen."""

import json
import re

from benchmarks.labeller import print_agreements


def test_agreement_with_chexbert_and_mesh(real_data, capsys):
    print_agreements(real_data, json.loads((real_data / "iu_xray" / "annotation.json").read_text())["train"])
    (chexbert_macro, _), (_, mesh_micro) = re.findall(r"macro F1 ([\d.]+), micro F1 ([\d.]+)", capsys.readouterr().out)
    assert float(chexbert_macro) >= 0.88
    assert float(mesh_micro) >= 0.83
