"""Local paths and fsspec URLs, behind one interface."""

from pathlib import Path
from typing import cast

from eanbs.errors import EanbsError


def locate(name: str, base: Path = Path()) -> Path:
    """Turn a name into a path that starts at `base`. A URL gives an object with the same methods as a path."""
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
