import numpy as np
import pytest
from PIL import Image, ImageFile

from recap.core.errors import RecapError
from recap.core.images.loading import check_image, load_image
from recap.core.images.pixels import read_pixels
from tests.invented.dicom import write_image


@pytest.mark.parametrize("read", [load_image, check_image])
@pytest.mark.parametrize("size", [(4_000_000, 1), (1, 9000), (60_000, 16), (1, 1), (3, 3)], ids=str)
def test_lines_and_dots_are_refused_undecoded(tmp_path, monkeypatch, read, size):
    Image.new("L", size).save(tmp_path / "line.png")
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("It was decoded."))
    with pytest.raises(RecapError, match=r"line\.png has .* for a radiograph"):
        read(tmp_path / "line.png")


@pytest.mark.parametrize("shape", [(40, 400), (400, 40)], ids=str)
def test_a_strip_reaches_no_corpus_and_no_model(tmp_path, shape):
    strip = np.zeros(shape, np.uint8)
    Image.fromarray(strip).save(tmp_path / "strip.png")
    for path in (tmp_path / "strip.png", write_image(tmp_path / "strip.dcm", strip)):
        with pytest.raises(RecapError, match=f"{path.name} .*too narrow"):
            check_image(path)
        with pytest.raises(RecapError, match=f"{path.name} .*too narrow"):
            read_pixels([str(path)], 8)
    with pytest.raises(RecapError, match="too narrow"):
        read_pixels([Image.fromarray(strip)], 8)
