"""Pickle a loaded model as its path and options, so that it can be sent to other processes."""

import os
import threading
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

Recipe = tuple[Callable[..., Any], tuple[Hashable, ...]]
"""A function that loads the object, with its arguments."""

_loading = threading.Lock()


class PickledAsRecipe:
    """Pickles as its recipe and reloads lazily, once per process: an error in unpickling would hang a process pool."""

    _recipe: Recipe

    def __getstate__(self) -> dict[str, Any]:
        return {"_recipe": self._recipe, "_is_copy": True}

    if not TYPE_CHECKING:  # mypy would otherwise accept any attribute.

        def __getattr__(self, name: str) -> Any:
            if name.startswith("__") or "_is_copy" not in vars(self):
                raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
            if "_loaded" not in vars(self):
                with _loading:
                    self._loaded = _load(self._recipe, os.getpid())
            return getattr(self._loaded, name)


@lru_cache(maxsize=4)
def _load(recipe: Recipe, process: int) -> Any:
    load, arguments = recipe
    return load(*arguments)
