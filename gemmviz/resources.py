"""Where the bundled measurements and notebooks are."""

from pathlib import Path

PROGRESS_PAGE = "progress.md"  # in a student's copy of the notebooks


def bundled(folder: str) -> Path:
    """The `data` or `notebooks` folder: inside an installed wheel, or at the top of a checkout."""
    package = Path(__file__).parent
    installed = package / "bundled" / folder
    return installed if installed.is_dir() else package.parent / folder


def solutions_in(clone: Path) -> Path:
    """They are not in the wheel, which every student has."""
    if not (folder := clone.expanduser() / "notebooks" / "solutions").is_dir():
        raise ValueError(
            f"The solutions are not in {clone}: pass --solutions the path of a clone of gemmviz."
        )
    return folder
