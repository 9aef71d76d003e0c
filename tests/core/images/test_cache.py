from pathlib import Path

import numpy as np
import pytest

from recap.core.errors import RecapError
from recap.core.images.cache import ImageCache


@pytest.fixture
def files(tmp_path):
    for number in range(40):
        (tmp_path / f"{number}.txt").write_text(str(number))
    return [str(tmp_path / f"{number}.txt") for number in range(40)]


def open_cache(root, paths, computed, recipe="a", fail_after=None):
    def compute(batch):
        if len(computed) == fail_after:
            raise KeyboardInterrupt
        computed.extend(batch)
        return np.array([[float(Path(path).read_text())] * 2 for path in batch])

    return ImageCache(root / "cache", paths, kind="test", recipe=recipe, shape=(2,), dtype=np.float32, compute=compute)


def test_each_file_is_computed_once_until_it_or_the_recipe_changes(tmp_path, files):
    computed = []
    open_cache(tmp_path, files[:30], computed)
    assert open_cache(tmp_path, files, computed).read(files[::-1])[:, 0].tolist() == list(range(39, -1, -1))
    assert computed == files

    Path(files[3]).write_text("1234")
    assert open_cache(tmp_path, files, computed).read(files[2:5])[:, 1].tolist() == [2, 1234, 4]
    open_cache(tmp_path, files[:1], computed, recipe="b")
    assert computed[40:] == [files[3], files[0]]


def test_an_interrupted_fill_keeps_its_whole_rows(tmp_path, files):
    computed = []
    with pytest.raises(KeyboardInterrupt):
        open_cache(tmp_path, files, computed, fail_after=16)
    for name in ("rows.bin", "keys.txt"):
        with next(tmp_path.glob(f"cache/*/{name}")).open("ab") as file:
            file.write(b"torn")
    assert open_cache(tmp_path, files, computed).read(files)[:, 0].tolist() == list(range(40))
    assert computed == files


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(RecapError, match=r"gone\.png"):
        open_cache(tmp_path, [str(tmp_path / "gone.png")], [])
