"""Time and memory of ingest to validate as the number of posts grows tenfold.

python -m benchmarks.data_scale DIR

The posts reuse 50 images, so that time per distinct image is left out. The neighbour search, the only other step
that could grow faster than the pictures, is timed on generated vectors.
"""

import csv
import random
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.measure import BIN, measure
from eanbs.copies.pictures import NEIGHBOURS, Neighbours
from eanbs.demo import invent_text
from tests.helpers import picture


def write_posts(table, count):
    """One post in ten is a retweet of the one before, and one in five has an image."""
    rng = random.Random(0)
    (table.parent / "images").mkdir(parents=True, exist_ok=True)
    for number in range(50):
        picture(number).save(table.parent / f"images/{number}.jpg")
    with table.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "text", "image", "label", "event", "created_at"])
        for number in range(count):
            if number % 10 != 9:
                fake = rng.random() < 0.4
                text = invent_text(rng, "flood", fake)
            image = f"images/{rng.randrange(50)}.jpg" if number % 5 == 0 else ""
            said = f"RT @user: {text}" if number % 10 == 9 else text
            writer.writerow([number, said, image, "fake" if fake else "real", number % 97, 1_700_000_000 + number])
    return table


def main(folder):
    seconds = []
    for count in (100_000, 1_000_000):
        workspace = folder / f"workspace-{count}"
        measure(BIN / "eanbs", "init", workspace, "--data", write_posts(folder / f"{count}.csv", count))
        run = measure(BIN / "eanbs", "run", workspace, "--until", "validate")
        status = measure(BIN / "dvc", "--cd", workspace, "status", "validate")
        seconds.append(run.seconds)
        print(f"{count:,} posts: {run.seconds:.0f} s, {run.gigabytes:.2f} GB; dvc status {status.seconds:.1f} s")
    print(f"Ratio: {seconds[1] / seconds[0]:.1f}")

    rng = np.random.default_rng(0)
    for count in (10_000, 100_000):
        # Like real embeddings, these vary in fewer directions than they have. Each has one edited copy.
        originals = rng.normal(size=(count // 2, 32)) @ rng.normal(size=(32, 384)) / 32**0.5
        vectors = np.concatenate([originals, originals + 0.5 * rng.normal(size=originals.shape)])
        vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float16)
        start = time.perf_counter()
        found = Neighbours(vectors).nearest(vectors, NEIGHBOURS + 1)
        recall = (found == np.roll(np.arange(count), count // 2)[:, None]).any(1).mean()
        print(f"{count:,} vectors: {time.perf_counter() - start:.1f} s, {recall:.1%} of copies proposed")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
