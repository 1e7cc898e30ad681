import errno

import pytest

from gemmviz.cli import lab, main
from gemmviz.resources import bundled


@pytest.fixture
def folder(tmp_path, monkeypatch):
    source = tmp_path / "bundled"
    for name in ("a.ipynb", "b.ipynb", "solutions/a.ipynb", ".ipynb_checkpoints/a.ipynb"):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(f"original {name}")
    monkeypatch.setattr(lab, "bundled", lambda _: source)
    return tmp_path / "my course" / "week 1"


def copy(folder, *options):
    return main(["lab", str(folder), "--copy-only", *options])


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_text() for file in folder.rglob("*.*")}


def test_solutions_come_only_when_asked_for(folder):
    assert copy(folder) == 0
    assert contents(folder) == {"a.ipynb": "original a.ipynb", "b.ipynb": "original b.ipynb"}
    copy(folder, "--solutions")
    assert set(contents(folder)) == {"a.ipynb", "b.ipynb", "solutions/a.ipynb"}


def test_an_installed_wheel_takes_its_solutions_from_a_clone(folder, tmp_path, capsys):
    (tmp_path / "clone" / "notebooks").mkdir(parents=True)
    (tmp_path / "bundled" / "solutions").rename(tmp_path / "clone" / "notebooks" / "solutions")
    assert copy(folder, "--solutions") == 1 and "a clone of gemmviz" in capsys.readouterr().err
    assert copy(folder, "--solutions", str(tmp_path / "clone")) == 0 and "solutions/a.ipynb" in contents(
        folder
    )


def test_an_edit_is_kept_and_a_deleted_notebook_comes_back(folder, capsys):
    copy(folder)
    (folder / "a.ipynb").write_text("my answer")
    (folder / "b.ipynb").unlink()
    copy(folder)
    assert contents(folder) == {"a.ipynb": "my answer", "b.ipynb": "original b.ipynb"}
    assert "Kept your own a.ipynb." in capsys.readouterr().out


def test_a_copy_cut_short_is_made_again(folder, monkeypatch):
    def fill_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", fill_disk)
        assert copy(folder) == 1
    copy(folder)
    assert contents(folder) == {"a.ipynb": "original a.ipynb", "b.ipynb": "original b.ipynb"}


def test_a_file_is_refused_as_the_folder(tmp_path, capsys):
    (tmp_path / "notes").write_text("mine")
    assert copy(tmp_path / "notes") == 1
    assert "is a file: name a folder" in capsys.readouterr().err


def test_the_first_notebook_is_bundled():
    assert min(bundled("notebooks").glob("*.ipynb")).name == lab.FIRST_NOTEBOOK
