import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from recap.core.errors import RecapError
from recap.core.images import cache
from recap.core.images.cache import ImageCache
from tests.invented.damage import DAMAGES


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


def stored(root):
    return b"".join(path.read_bytes() for path in (root / "cache").rglob("*") if path.is_file())


def row(value):
    return np.full(2, value, np.float32).tobytes()


def overwrite_keeping_size_and_time(path, text):
    before = Path(path).stat()
    Path(path).write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("name", ["rows.bin", "keys.txt"])
@pytest.mark.parametrize("damage", DAMAGES)
def test_only_damaged_rows_are_computed_again(tmp_path, files, name, damage):
    open_cache(tmp_path, files, [])
    path = next(tmp_path.glob(f"cache/*/{name}"))
    path.write_bytes(DAMAGES[damage](path.read_bytes()))
    computed = []
    for _ in range(2):
        assert open_cache(tmp_path, files, computed).read(files).tolist() == [[number] * 2 for number in range(40)]
        assert computed == (files[20:21] if damage == "one bit" else files[20:])


def test_a_row_belongs_to_the_content_whatever_the_name_size_and_time(tmp_path, files):
    open_cache(tmp_path, files, [])
    overwrite_keeping_size_and_time(files[17], "77")
    moved = str(Path(files[18]).rename(tmp_path / "moved.txt"))
    twin = str(shutil.copy(files[17], tmp_path / "twin.txt"))
    computed, paths = [], [files[17], moved, twin]
    assert open_cache(tmp_path, paths, computed).read(paths)[:, 0].tolist() == [77, 18, 77]
    assert len(computed) == 1


def test_pruning_erases_removed_and_superseded_images_from_every_cache(tmp_path, files):
    in_use = open_cache(tmp_path, files, [])
    open_cache(tmp_path, files[10:], [], recipe="b")
    overwrite_keeping_size_and_time(files[17], "77")
    Path(files[18]).unlink()
    assert all(stored(tmp_path).count(row(number)) == 2 for number in (17, 18, 39))

    cache.prune_caches(tmp_path / "cache", files[:39])
    assert not any(row(number) in stored(tmp_path) for number in (17, 18, 39))
    computed, kept = [], files[:17] + files[19:39]
    assert open_cache(tmp_path, kept, computed).read(kept)[:, 0].tolist() == [*range(17), *range(19, 39)]
    assert not computed
    assert in_use.read(files)[:, 0].tolist() == list(range(40))


@pytest.mark.parametrize("damage", DAMAGES)
def test_pruning_erases_rows_whose_keys_are_lost(tmp_path, files, damage):
    open_cache(tmp_path, files, [])
    keys = next(tmp_path.glob("cache/*/keys.txt"))
    keys.write_bytes(DAMAGES[damage](keys.read_bytes()))
    shutil.copy(keys.with_name("rows.bin"), keys.with_name(".rows.bin.1.partial"))
    cache.prune_caches(tmp_path / "cache", files[:20])
    assert row(19) in stored(tmp_path) and not any(row(number) in stored(tmp_path) for number in range(20, 40))


@pytest.mark.parametrize("pruning", [False, True])
def test_caches_of_the_first_format_are_deleted_and_other_files_stay(tmp_path, files, pruning):
    old, other = tmp_path / "cache" / f"pixels-v1-{'0' * 16}", tmp_path / "cache" / "notes"
    for folder in (old, other):
        folder.mkdir(parents=True)
        (folder / "rows.bin").write_bytes(row(39))
    if pruning:
        cache.prune_caches(tmp_path / "cache", files)
    else:
        open_cache(tmp_path, files, [])
    assert not old.exists() and (other / "rows.bin").exists()


def test_a_cache_is_private(tmp_path, files):
    def modes():
        return {(path.is_dir(), path.stat().st_mode & 0o777) for path in tmp_path.glob("cache/**/*")}

    open_cache(tmp_path, files, [])
    assert modes() == {(True, 0o700), (False, 0o600)}
    cache.prune_caches(tmp_path / "cache", files[:5])
    assert modes() == {(True, 0o700), (False, 0o600)}
