"""Local paths and fsspec URLs, behind one interface."""

from pathlib import Path
from typing import cast

from eanbs.errors import EanbsError


def locate(name: str, base: Path = Path()) -> Path:
    """Resolve a path relative to `base`. A remote URL gives a `UPath`, which has the same methods."""
    if "://" not in name:
        return base / name
    from upath import UPath

    try:
        path = UPath(name)
        path.fs  # noqa: B018  Loads the protocol's package.
    except (ImportError, ValueError) as error:
        raise EanbsError(f"Cannot open {name}: {error}") from error
    return Path(path.path) if path.protocol in ("file", "local") else cast(Path, path)


def is_remote(path: Path) -> bool:
    return not isinstance(cast(object, path), Path)
