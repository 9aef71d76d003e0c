"""`recap reproduce`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recap.cli.train import OutOption
from recap.core.settings.options import OverwriteOption, SetOption


def reproduce(
    source: Annotated[Path, Argument(metavar="SOURCE", help="The MIMIC-CXR-JPG download, or MIMIC-ABN's annotation.")],
    out: OutOption,
    corpus: Annotated[
        Path | None, Option("--corpus", metavar="CORPUS", help="Where the corpus goes. [default: RUN/corpus]")
    ] = None,
    images: Annotated[Path | None, Option(metavar="FOLDER", help="The images, if they lie apart from SOURCE.")] = None,
    reports: Annotated[Path | None, Option(metavar="PATH", help="The reports, if they are not beside SOURCE.")] = None,
    scene_graphs: Annotated[Path | None, Option(metavar="PATH", help="Chest ImaGenome's scene_graph.zip.")] = None,
    radgraph: Annotated[Path | None, Option(metavar="FILE", help="RadGraph's MIMIC-CXR_graphs.json.")] = None,
    labeller: Annotated[str, Option(metavar="NAME", help="chexbert (the hub's) or chexbert:PATH.")] = "chexbert",
    checkpoint: Annotated[
        Path | None, Option(metavar="FOLDER", help="Score the authors' checkpoints, and train nothing.")
    ] = None,
    preset: Annotated[
        str, Option(metavar="NAME", help="With paper-mimic-abn, SOURCE is MIMIC-ABN.")
    ] = "paper-mimic-cxr",
    overrides: SetOption = None,
    redo: Annotated[bool, Option("--redo", help="Prepare or train again where inputs have changed.")] = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Run the paper's experiment, with no fall-back, and list what still differs from it. Needs PhysioNet's files."""
    from recap.experiments.runs import reproduce as experiment
    from recap.experiments.runs.reproduce_inputs import ReproductionInputs

    inputs = ReproductionInputs(
        format="mimic-abn" if preset == "paper-mimic-abn" else "mimic-cxr",
        source=source,
        images=images,
        reports=reports,
        scene_graphs=scene_graphs,
        radgraph=radgraph,
        labeller=labeller,
        checkpoint=checkpoint,
    )
    folder = corpus or out / "corpus"
    print(
        experiment.reproduce(
            inputs, out, corpus=folder, preset=preset, overrides=overrides or (), redo=redo, overwrite=overwrite
        )
    )
