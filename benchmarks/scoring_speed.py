"""Where scoring spends its time, how it gains from repeats, and how fast photographs are decoded.

python -m benchmarks.scoring_speed DATA BUNDLE [profile] [repeats] [decoding]
"""

import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measure import sample_posts
from eanbs import Detector, runtime
from eanbs.bundle import Manifest
from eanbs.config import Source
from eanbs.preprocessing.images.decoding import with_decoded
from tests.helpers import encoded


def profile(data, bundle):
    posts = sample_posts(Source(path=str(data / "pheme/posts.csv")), 128, distinct=True)
    detector, spent, run = Detector.load(bundle, "cpu"), Counter(), runtime.Graph.run

    def timed(graph, arrays):
        start = time.thread_time()
        result = run(graph, arrays)
        spent[next(iter(graph.shapes))] += time.thread_time() - start
        return result

    runtime.Graph.run, start = timed, time.process_time()
    list(detector.predict_many(posts.select("text", "image").rows()))
    spent["all else"] = time.process_time() - start - spent.total()
    runtime.Graph.run = run
    parts = (f"{name} {1000 * seconds / len(posts):.0f} ms" for name, seconds in spent.items())
    print(f"Processor time a post at {detector.precision}:", ", ".join(parts))


def repeats(data, bundle):
    posts = sample_posts(Source(path=str(data / "mediaeval2015"), format="mediaeval"), 2000, distinct=False)
    detector, began = Detector.load(bundle, "cpu"), time.perf_counter()
    list(detector.predict_many(posts.select("text", "image").rows()))
    print(f"MediaEval, whose images repeat: {len(posts) / (time.perf_counter() - began):.1f} posts/s")


def decoding(data, bundle):
    """The photograph is a mosaic of PHEME's, so that it has as much detail as a camera's."""
    (format,) = Manifest.load(bundle).inputs.pixel_formats.values()
    tiles = [
        np.asarray(Image.open(path).convert("RGB"))[:250, :250] for path in sorted(data.glob("pheme/images/*"))[:300]
    ]
    tiles = [tile for tile in tiles if tile.shape == (250, 250, 3)]
    mosaic = Image.fromarray(np.vstack([np.hstack(tiles[16 * row : 16 * row + 16]) for row in range(12)]))
    for width, height, count in ((1632, 1224, 100), (4000, 3000, 20)):
        content = encoded(mosaic.crop((0, 0, width, height)), "JPEG", quality=90)
        for side, cores in ((None, 1), (format.decoded_side, 1), (format.decoded_side, 2)):
            with ThreadPoolExecutor(cores) as pool:
                began = time.perf_counter()
                list(pool.map(with_decoded, [content] * count, [format.pixels] * count, [side] * count))
            rate = count / (time.perf_counter() - began)
            print(
                f"{width * height / 1e6:.0f} megapixels, {'shrunk' if side else 'whole'}, {cores} cores: {rate:.0f}/s"
            )


if __name__ == "__main__":
    studies = {study.__name__: study for study in (profile, repeats, decoding)}
    for chosen in sys.argv[3:] or studies:
        studies[chosen](*(Path(each).resolve() for each in sys.argv[1:3]))
