"""What an installed copy needs and a checkout would not miss. `make installs` runs real installs."""

import importlib.util
import os
import sys
import tempfile
import zipfile
from pathlib import Path

import numba
import pytest

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_module_and_data_file(tmp_path):
    builder = pytest.importorskip("hatchling.builders.wheel").WheelBuilder(str(ROOT))
    [wheel] = builder.build(directory=str(tmp_path), versions=["standard"])
    needed = {
        (inside / file.relative_to(ROOT)).as_posix()
        for folder, inside in (("streameval", Path()), ("topics", Path("streameval")))
        for file in (ROOT / folder).rglob("*")
        if file.is_file() and "__pycache__" not in file.parts and not file.name.startswith(".")
    }
    assert needed >= {"streameval/topics/topics.toml", "streameval/export/page/page.css"}
    with zipfile.ZipFile(wheel) as archive:
        assert needed - set(archive.namelist()) == set()


@pytest.fixture
def homeless_kernel(tmp_path, monkeypatch):
    """Imports a kernel afresh where Numba has no place for a cache. A file in the way stops root too."""
    source = tmp_path / "doubling.py"
    source.write_text("from streameval.core.compiled import kernel\n@kernel\ndef double(x): return 2 * x\n")
    (tmp_path / "__pycache__").touch()
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(source))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def load():
        spec = importlib.util.spec_from_file_location("doubling", source)
        monkeypatch.setitem(sys.modules, "doubling", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        assert module.double(21) == 42
        return module.double

    return load


def test_without_a_home_kernels_are_kept_among_the_temporary_files(homeless_kernel, tmp_path):
    assert not homeless_kernel().stats.cache_hits
    assert homeless_kernel().stats.cache_hits
    assert (tmp_path / f"streameval-kernels-{os.getuid()}").stat().st_mode & 0o777 == 0o700
    assert numba.config.CACHE_DIR == ""


@pytest.mark.parametrize("linked", [False, True])
def test_a_directory_that_others_could_have_filled_is_not_used(homeless_kernel, tmp_path, linked):
    planted = ours = tmp_path / f"streameval-kernels-{os.getuid()}"
    if linked:
        ours.symlink_to(planted := tmp_path / "elsewhere")
    planted.mkdir()
    planted.chmod(0o700 if linked else 0o777)
    homeless_kernel()
    assert list(planted.iterdir()) == []
