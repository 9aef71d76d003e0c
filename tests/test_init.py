import sys

import pytest

import recap


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    """First on the module path, as a script's folder is, in a process that has yet to import the stages."""
    pipeline = recap.Pipeline
    for name in ("graph_builder", "stage1", "stage2"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path, pipeline


@pytest.mark.parametrize("name", ["stage1.py", "stage2.py", "graph_builder.py", "stage1/__init__.py"])
def test_a_users_module_that_hides_one_of_ours_is_named_and_not_run(own_folder, name):
    (path := own_folder[0] / name).parent.mkdir(exist_ok=True)
    path.write_text("raise SystemExit")
    with pytest.raises(recap.RecapError) as refusal:
        from recap import Pipeline  # noqa: F401
    assert f"{path} hides recap's own package" in str(refusal.value)


def test_a_data_package_and_a_runs_folders_hide_nothing(own_folder):
    folder, pipeline = own_folder
    for name in ("data", "stage1", "stage2"):
        (folder / name).mkdir()
    (folder / "data" / "__init__.py").write_text("raise SystemExit")
    assert recap.Pipeline is pipeline
