"""Retakes docs/screenshot.png: the served page, on a synthetic follow-up with one correction.

python -m benchmarks.screenshot RUN      # a run of `recap demo`; needs Chromium
"""

import argparse
import shutil
import socket
from io import BytesIO
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from recap import Pipeline
from recap.inference.server.page.desk import Desk
from recap.inference.server.server import serving
from recap.inference.server.service import ModelIdentity, Service
from recap.models.hub import locate_model
from recap.phantom.examples import drawn_examples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--out", type=Path, default=Path("docs/screenshot.png"))
    arguments = parser.parse_args()

    model = ModelIdentity.of("demo", locate_model(arguments.run))
    desk = Desk(Service(Pipeline.from_pretrained(arguments.run), model), drawn_examples())
    with serving(desk, socket.create_server(("127.0.0.1", 0))) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 780})
        page.goto(address)
        page.get_by_role("button", name="Follow-up, worse").click()
        page.get_by_role("checkbox", name="Cardiomegaly").click()
        page.wait_for_selector("main[aria-busy=false] #marks mark")
        bottom = page.locator("#explanation .columns").evaluate("part => part.getBoundingClientRect().bottom")
        shot = page.screenshot(full_page=True, clip={"x": 0, "y": 0, "width": 1440, "height": bottom})
    picture = Image.open(BytesIO(shot)).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3, dither=Image.Dither.NONE).save(
        arguments.out, optimize=True
    )
    print(f"{arguments.out}: {arguments.out.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
