"""What the paper's experiment needs, checked before any long work, and the corpus made from it."""

import shutil
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from recap.core.console import note
from recap.core.errors import RecapError
from recap.core.files import content_digests, digest, read_versioned, user_cache, write_versioned
from recap.core.settings.schema import SCRATCH, Settings
from recap.core.studies import store
from recap.dicom.files import files_under, stamp_of
from recap.experiments.runs.folder import FORMAT_VERSION, differences
from recap.prepare.builder import prepare_corpus
from recap.prepare.caches import evict_images
from recap.prepare.formats.mimic_abn import find_annotation
from recap.prepare.inspection.summary import summarise
from recap.prepare.mimic import radgraph, scene_graphs
from recap.prepare.mimic.discovery import folders_around
from recap.prepare.mimic.release import find_images, find_table, find_tables
from recap.prepare.mimic.reports import find_reports
from recap.prepare.options import ReaderOptions
from recap.reports.labellers import load_labeller

_RECORD = "reproduce.json"  # In the corpus, so that several runs can share it.
_BERT_BASE_BYTES = 400_000_000


@dataclass(frozen=True, kw_only=True)
class ReproductionInputs:
    """The publishers' files."""

    format: str  # mimic-cxr or mimic-abn.
    source: Path
    images: Path | None = None
    reports: Path | None = None
    scene_graphs: Path | None = None
    radgraph: Path | None = None
    labeller: str = "chexbert"
    checkpoint: Path | None = None  # The authors', which bring their own graph.

    @property
    def chexbert_file(self) -> Path | None:
        """None for the hub's."""
        if not (name := self.labeller.partition(":")[2]):
            return None
        path = Path(name).expanduser()
        return path / "chexbert.pth" if path.is_dir() else path

    @property
    def has_stand_in_chexbert(self) -> bool:
        return self.chexbert_file is not None and self.chexbert_file.stat().st_size < _BERT_BASE_BYTES


def check_inputs(inputs: ReproductionInputs, settings: Settings) -> None:
    """One message lists all that is missing. Weights load only after that, since they may need a download."""
    release = _release(inputs)
    checks: list[Callable[[], object]] = [
        partial(find_tables, release),
        partial(find_reports, inputs.reports, release),
        partial(
            _check_named, inputs.scene_graphs, scene_graphs.find_scene_graphs, "--scene-graphs", scene_graphs.WHERE
        ),
        partial(_check_chexbert, inputs),
        _check_java,
    ]
    if release.is_dir() or inputs.images:
        checks.insert(1, partial(find_images, inputs.images or release))
    if inputs.format == "mimic-abn":
        checks.insert(0, partial(find_annotation, inputs.source))
    if inputs.checkpoint is not None:
        checks.append(partial(_check_checkpoint, inputs.checkpoint, settings))
    if inputs.checkpoint is None or inputs.radgraph is not None:
        checks.append(partial(_check_named, inputs.radgraph, radgraph.find_radgraph, "--radgraph", radgraph.WHERE))
    _require(checks)
    loads: list[Callable[[], object]] = [lambda: load_labeller(inputs.labeller).label(["The lungs are clear."])]
    if inputs.checkpoint is None and settings.encoder.name != SCRATCH:
        from stage1.encoder import VisionEncoder

        loads.append(partial(VisionEncoder.from_settings, settings.encoder))
    _require(loads)


def _release(inputs: ReproductionInputs) -> Path:
    """Where MIMIC-CXR-JPG's tables are looked for."""
    if inputs.format != "mimic-abn":
        return inputs.source
    near = inputs.images or (inputs.source if inputs.source.is_dir() else inputs.source.parent)
    metadata = find_table(folders_around(near), "metadata")
    return metadata.parent if metadata else near


def _require(checks: Iterable[Callable[[], object]]) -> None:
    faults = []
    for check in checks:
        try:
            check()
        except RecapError as error:
            faults.append(f"\n- {error}")
    if faults:
        raise RecapError(f"The paper's experiment takes no fall-back, and cannot start:{''.join(faults)}")


def _check_named(path: Path | None, find: Callable[[Path], Path], flag: str, what: str) -> None:
    if path is None:
        variable = flag.removeprefix("--").replace("-", "_").upper()
        raise RecapError(f"{flag} is missing ({variable}= for make). Name {what}.")
    find(path)


def _check_chexbert(inputs: ReproductionInputs) -> None:
    if inputs.labeller.partition(":")[0].lower() != "chexbert":
        raise RecapError(f"The paper labels with CheXbert, not {inputs.labeller!r}. Give --labeller chexbert:PATH.")
    if inputs.chexbert_file is not None and not inputs.chexbert_file.is_file():
        load_labeller(inputs.labeller)  # Its message says where to get the file.


def _check_java() -> None:
    try:
        subprocess.run([shutil.which("java") or "java", "-version"], check=True, capture_output=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        raise RecapError("METEOR needs Java, and `java -version` fails. Install a Java runtime, 8 or later.") from None


def _check_checkpoint(folder: Path, settings: Settings) -> None:
    weights = ("pytorch_model.bin", "model.safetensors")
    needed = [[folder / stage / name for name in weights] for stage in ("stage1", "stage2")]
    needed += [[folder / "stage2" / "config.json"], [Path(settings.graph.triples or folder / "triples.json")]]
    if missing := [str(choices[0]) for choices in needed if not any(path.is_file() for path in choices)]:
        raise RecapError(f"The checkpoint lacks {', '.join(missing)}. `recap import --help` gives the layout.")


def ensure_corpus(inputs: ReproductionInputs, folder: Path, *, redo: bool = False, overwrite: bool = False) -> None:
    """Prepare the paper's corpus in `folder`, unless it is there."""
    wanted = _identities(inputs)
    wanted |= {"format": inputs.format, "labeller": load_labeller(inputs.labeller).name}
    store.check_replaceable(folder, overwrite=overwrite)
    if (folder / store.MANIFEST).is_file():
        content_hash = read_versioned(folder / store.MANIFEST, version=store.FORMAT_VERSION).get("content_hash")
        record = read_versioned(folder / _RECORD, version=FORMAT_VERSION) if (folder / _RECORD).is_file() else {}
        ours = record.get("content_hash") == content_hash
        changes = differences(record, wanted) if ours else "`recap reproduce` did not write it"
        if not changes:
            note("The corpus: already done.")
            return
        if not redo:
            raise RecapError(f"{folder} was prepared otherwise: {changes}. Name another --corpus, or add --redo.")
    options = ReaderOptions(
        images=inputs.images, reports=inputs.reports, scene_graphs=inputs.scene_graphs, unit="image"
    )
    corpus = prepare_corpus(inputs.format, inputs.source, options, labeller=inputs.labeller, radgraph=inputs.radgraph)
    store.replace_corpus(corpus, folder, overwrite=overwrite or redo)
    evict_images(folder)
    write_versioned(folder / _RECORD, {**wanted, "content_hash": corpus.content_hash}, version=FORMAT_VERSION)
    note(summarise(corpus))


def _identities(inputs: ReproductionInputs) -> dict[str, str | None]:
    """Of the files that the readers will find, whether the user named them or not."""
    release = _release(inputs)
    tables = find_tables(release)
    annotation = [find_annotation(inputs.source)] if inputs.format == "mimic-abn" else []
    images = find_images(inputs.images or (release if release.is_dir() else tables[0].parent))
    # Runs hash the pixels. The size tells an image whose download was cut short.
    listing = [stamp_of(path)[:2] for path in files_under(images) if path.suffix == ".jpg"]
    return {
        "source": ", ".join(map(_identity, [*annotation, *tables])),
        "images": f"{images} ({len(listing):,} files, {digest(listing)})",
        "reports": _identity(find_reports(inputs.reports, release), ".txt"),
        "scene_graphs": _identity(scene_graphs.find_scene_graphs(inputs.scene_graphs), ".json")
        if inputs.scene_graphs
        else None,
        "radgraph": _identity(radgraph.find_radgraph(inputs.radgraph)) if inputs.radgraph else None,
    }


def _identity(path: Path, suffix: str = "") -> str:
    """The place and content of a file, or of a folder's files with that suffix."""
    files = [each for each in files_under(path) if each.suffix.lower() == suffix] if path.is_dir() else [path]
    contents = zip((each.name for each in files), content_digests(files, user_cache() / "inputs"), strict=True)
    return f"{path.resolve()} ({digest(list(contents))})"
