"""Nearest-neighbour search over picture embeddings, and verification of candidates by keypoints and pixels."""

from dataclasses import dataclass
from typing import Any

import cv2
import faiss
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from eanbs.media.stills import standard_size
from eanbs.preprocessing.images.decoding import with_decoded

NEIGHBOURS = 16
MIN_COSINE = 0.6

_MIN_INLIERS = 12
_MIN_OVERLAP = 0.4
_MIN_AGREEING_TILES = 0.5
_MIN_PLAIN_CORRELATION = 0.995
_PATCHES = 48
_MAX_PATCH_DIFFERENCE = 30
"""No patch may differ by more, on a scale of 255. Heavy compression stays below it."""


class Neighbours:
    """Approximate nearest-neighbour index (HNSW) over unit vectors."""

    def __init__(self, known: NDArray[np.floating] | None = None) -> None:
        self._index: Any = None
        if known is not None:
            self.add(known)

    def __len__(self) -> int:
        return self._index.ntotal if self._index else 0

    def add(self, vectors: NDArray[np.floating]) -> None:
        threads = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)  # A graph built by several threads differs from run to run.
        try:
            for start in range(0, len(vectors), 2**16):
                if not self._index:
                    self._index = faiss.index_factory(vectors.shape[1], "HNSW32,SQfp16", faiss.METRIC_INNER_PRODUCT)
                    faiss.ParameterSpace().set_index_parameter(self._index, "efSearch", 64)
                self._index.add(vectors[start : start + 2**16].astype(np.float32))
        finally:
            faiss.omp_set_num_threads(threads)

    def to_bytes(self) -> bytes:
        return faiss.serialize_index(self._index).tobytes()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Neighbours":
        neighbours = cls()
        neighbours._index = faiss.deserialize_index(np.frombuffer(content, np.uint8))
        return neighbours

    def nearest(self, queries: NDArray[np.floating], count: int) -> NDArray[np.int64]:
        """Return the rows of each query's `count` nearest vectors, with -1 in place of those that are too far."""
        rows = np.empty((len(queries), count), np.int64)
        for start in range(0, len(queries), 2**16):
            cosines, found = self._index.search(queries[start : start + 2**16].astype(np.float32), count)
            rows[start : start + 2**16] = np.where(cosines >= MIN_COSINE, found, -1)
        return rows


@dataclass(frozen=True)
class Keypoints:
    """A greyscale picture at a standard size, with its ORB keypoints."""

    grey: NDArray[np.uint8]
    points: NDArray[np.float32]
    descriptors: NDArray[np.uint8]
    colours: NDArray[np.float32]
    """A 32 × 32 colour thumbnail, for comparing pictures that have too few keypoints."""


def keypoints_with_mirror(image: Image.Image) -> tuple[Keypoints, Keypoints]:
    """Extract the features of a picture and of its mirror image."""
    small = standard_size(image)
    return _describe(small), _describe(small.transpose(Image.Transpose.FLIP_LEFT_RIGHT))


def _describe(image: Image.Image) -> Keypoints:
    grey = np.asarray(image.convert("L"))
    points, descriptors = cv2.ORB.create(600, edgeThreshold=15, fastThreshold=7).detectAndCompute(grey, None)
    return Keypoints(
        grey,
        np.array([point.pt for point in points], np.float32),
        np.asarray(descriptors if points else [], np.uint8),
        np.asarray(image.resize((32, 32), Image.Resampling.BILINEAR), np.float32),
    )


def is_copy(one: tuple[Keypoints, Keypoints], other: tuple[Keypoints, Keypoints]) -> bool:
    return any(_same_frame(one[0], view) or _aligns(one[0], view) for view in other)


def _same_frame(one: Keypoints, other: Keypoints) -> bool:
    """Compare two uncropped pictures by their thumbnails, which also works where there are too few keypoints."""
    return (
        float(np.abs(one.colours - other.colours).mean()) < 4
        and _correlation(_detail(one.colours, 4), _detail(other.colours, 4)) >= _MIN_PLAIN_CORRELATION
    )


def _aligns(one: Keypoints, other: Keypoints) -> bool:
    if min(len(one.points), len(other.points)) < _MIN_INLIERS:
        return False
    # faiss compares binary descriptors several times faster than OpenCV's matcher.
    distances, found = faiss.knn_hamming(one.descriptors, other.descriptors, 2)
    good = np.flatnonzero(distances[:, 0] < 0.8 * distances[:, 1])
    if len(good) < _MIN_INLIERS:
        return False
    transform, inliers = cv2.estimateAffine2D(one.points[good], other.points[found[good, 0]], ransacReprojThreshold=3)
    if transform is None or inliers.sum() < _MIN_INLIERS:
        return False
    # A shared logo, caption or page layout gives inliers too. In a copy, the rest lines up as well.
    size = other.grey.shape[::-1]
    moved = cv2.warpAffine(one.grey, transform, size, borderMode=cv2.BORDER_REPLICATE)
    shared = cv2.warpAffine(np.ones_like(one.grey), transform, size, flags=cv2.INTER_NEAREST) > 0
    areas = (other.grey.size, one.grey.size * abs(np.linalg.det(transform[:, :2])))
    if shared.sum() < max(_MIN_OVERLAP * min(areas), 0.1 * max(areas)):
        return False
    return _agreeing_share(_detail(moved, 6), _detail(other.grey, 6), shared) >= _MIN_AGREEING_TILES


def _agreeing_share(one: NDArray[np.float32], other: NDArray[np.float32], shared: NDArray[np.bool_]) -> float:
    """Return the share of textured tiles that correlate. An overlaid caption spoils only the tiles that it covers."""
    rows, columns = (side // 24 for side in one.shape)

    def tiles(array: NDArray[np.float32] | NDArray[np.bool_]) -> NDArray[np.float64]:
        return array[: rows * 24, : columns * 24].reshape(rows, 24, columns, 24).mean((1, 3))

    energies = tiles(one * one), tiles(other * other)
    shown = (tiles(shared) > 0.9) & (np.maximum(*energies) > 4)
    agree = tiles(one * other) > 0.7 * np.sqrt(energies[0] * energies[1])
    return float((agree & shown).sum() / max(shown.sum(), 4))


def _detail(pixels: NDArray[np.number], scale: float) -> NDArray[np.float32]:
    """Apply a difference of Gaussians, to remove compression noise and the shading that unrelated pictures share."""
    values = pixels.astype(np.float32)
    return np.subtract(cv2.GaussianBlur(values, (0, 0), scale / 6), cv2.GaussianBlur(values, (0, 0), scale), dtype="f")


def _correlation(one: NDArray[np.float32], other: NDArray[np.float32]) -> float:
    return float((one * other).sum() / (np.sqrt((one * one).sum() * (other * other).sum()) + 1e-6))


def is_only_resized(one: bytes, other: bytes) -> bool:
    """Tell a picture that was only resized or recompressed from a visibly edited copy."""
    patches, other_patches = (with_decoded(each, _patches) for each in (one, other))
    return bool(np.abs(patches - other_patches).max() <= _MAX_PATCH_DIFFERENCE)


def _patches(image: Image.Image) -> NDArray[np.int16]:
    return np.asarray(image.resize((_PATCHES, _PATCHES), Image.Resampling.BILINEAR), np.int16)
