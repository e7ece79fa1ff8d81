"""Open many posts' image files in parallel, each distinct file once."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from tqdm import tqdm

from eanbs.cores import CORES
from eanbs.post import ImageFile, StoredImage, first_usable

Images = tuple[ImageFile, ...]


def usable_keys(posts: Iterable[Images], open_file: Callable[[StoredImage], str]) -> dict[Images, list[str]]:
    """Map each post's images to the keys of the usable ones. The first of those is the one that is scored."""
    lists = list(dict.fromkeys(posts))
    files = list(dict.fromkeys(file for images in lists for file in images))
    with ThreadPoolExecutor(CORES) as pool:
        opened = pool.map(lambda file: first_usable([file], open_file), files)
        progress = tqdm(opened, total=len(files), desc="Reading pictures", mininterval=2)
        keys = {file: key for file, key in zip(files, progress, strict=True) if isinstance(key, str)}
    return {images: list(dict.fromkeys(keys[file] for file in images if file in keys)) for images in lists}
