"""The resident memory of `recap serve` while twelve clients call its API at once.

python -m benchmarks.server_memory MODEL CORPUS      # a corpus of PNG follow-ups, such as a demo's
"""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path

import httpx
import psutil
from PIL import Image

from recap.core.studies.store import load_corpus
from recap.inference.exports import KINDS

CLIENTS, ROUNDS, REQUESTS_A_ROUND = 12, 5, 60


def enlarged(path: str, side: int) -> tuple[str, bytes]:
    file = BytesIO()
    Image.open(path).resize((side, side), Image.Resampling.NEAREST).save(file, "PNG", compress_level=1)
    return Path(path).name, file.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("corpus", type=Path)
    arguments = parser.parse_args()

    corpus = load_corpus(arguments.corpus)
    pairs = [(study, prior) for study in corpus.studies if (prior := corpus.prior_of(study))][:CLIENTS]
    forms = [
        ({"image": enlarged(study.image, side), "prior_image": enlarged(prior.image, side)}, prior.report)
        for (study, prior), side in zip(pairs, range(1000, 1600, 50), strict=False)
    ]
    # With -P, PYTHONPATH chooses the version that is measured.
    command = [sys.executable, "-P", "-m", "recap", "serve", arguments.model, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        assert server.stdout is not None
        if not (address := server.stdout.readline().strip()):
            parser.error(f"`recap serve {arguments.model}` did not start")

        def ask(number: int) -> None:
            files, report = forms[number % len(forms)]
            fields = {"prior_text": report, "format": KINDS[number % len(KINDS)]}
            client.post(f"{address}/api/report", files=files, data=fields).raise_for_status()

        process = psutil.Process(server.pid)
        try:
            with httpx.Client(timeout=None, trust_env=False) as client, ThreadPoolExecutor(CLIENTS) as clients:
                print("requests      MB threads")
                for done in range(ROUNDS + 1):
                    list(clients.map(ask, range(REQUESTS_A_ROUND if done else 0)))
                    megabytes = process.memory_info().rss / 1e6
                    print(f"{done * REQUESTS_A_ROUND:8} {megabytes:7.0f} {process.num_threads():7}", flush=True)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
