"""Go through many posts' image files, each distinct list of them once."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from tqdm import tqdm

from eanbs.post import ImageFile, StoredImage, first_usable
from eanbs.preprocessing.images import CORES

Images = tuple[ImageFile, ...]


def usable_keys(posts: Iterable[Images], open_file: Callable[[StoredImage], str]) -> dict[Images, str | None]:
    """Map each post's images to the key of the first usable one, which is the one that is scored."""
    distinct = list(dict.fromkeys(posts))
    with ThreadPoolExecutor(CORES) as pool:
        chosen = pool.map(lambda images: first_usable(images, open_file), distinct)
        progress = tqdm(chosen, total=len(distinct), desc="Reading pictures", mininterval=2)
        return {images: key if isinstance(key, str) else None for images, key in zip(distinct, progress, strict=True)}
