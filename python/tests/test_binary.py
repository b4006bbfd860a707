"""Which `tunefleet` program the package runs."""

import pytest
from tunefleet import TunefleetError, binary


def program(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o755)
    return str(path)


@pytest.fixture
def record(tmp_path, monkeypatch):
    """The empty record of an installed package, with `tmp_path/path` as the PATH."""
    folder = tmp_path / "venv/lib/python3/site-packages/tunefleet-0.1.0.dist-info"
    folder.mkdir(parents=True)
    (folder / "METADATA").write_text("Name: tunefleet\n")
    monkeypatch.syspath_prepend(folder.parent)
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.delenv("TUNEFLEET_BIN", raising=False)
    binary._installed_with_package.cache_clear()
    yield folder / "RECORD"
    binary._installed_with_package.cache_clear()


def test_the_wheels_program_comes_before_the_paths_and_after_the_named_one(record, tmp_path, monkeypatch):
    record.write_text("../../../bin/tunefleet,,\n")
    own, other = program(tmp_path / "venv/bin/tunefleet"), program(tmp_path / "path/tunefleet")
    assert binary.find() == own
    monkeypatch.setenv("TUNEFLEET_BIN", other)
    assert binary.find() == other


def test_the_package_alone_takes_the_paths_program_or_says_how_to_get_one(record, tmp_path):
    record.write_text("../../../bin/tunefleet-triton,,\n")
    with pytest.raises(TunefleetError, match=r"`pip install \.` at the root"):
        binary.find()
    on_path = program(tmp_path / "path/tunefleet")
    assert binary.find() == on_path
