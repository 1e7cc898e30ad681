"""Where the bundled measurements and notebooks are."""

from pathlib import Path


def bundled(folder: str) -> Path:
    """The `data` or `notebooks` folder: inside an installed wheel, or at the top of a checkout."""
    package = Path(__file__).parent
    installed = package / "bundled" / folder
    return installed if installed.is_dir() else package.parent / folder
