"""Time and memory as the posts, their sizes and the fact-checks grow."""

import csv
import random
from contextlib import closing

import numpy as np
import polars as pl
from PIL import Image

from benchmarks.common import EANBS, Data, Folder, measure, measure_one_and_all, run_study, timed, tiny_bundle
from eanbs.copies.pictures import NEIGHBOURS, Neighbours
from eanbs.demo import invent_text
from eanbs.fact_checks.fact_check import FactCheck
from eanbs.fact_checks.reading import read_fact_checks
from eanbs.fact_checks.store import FILE, Store
from tests.helpers import encoded, picture, write_table
from tests.system.commands import BIN, eanbs, init

POST_COUNTS = (100_000, 1_000_000)
VECTOR_COUNTS = (10_000, 100_000)
INPUT_SCALES = (1, 10)
FACT_CHECKS = 200_000
MATCHED_POSTS = 1000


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


def report_growth(small, large):
    print(f"Ratios: time {large.seconds / small.seconds:.1f}, memory {large.gigabytes / small.gigabytes:.2f}")


def curation(folder: Folder):
    """The stages from ingest to validate, as the number of posts grows tenfold.

    The posts reuse 50 images, so that time per distinct image is left out.
    """
    runs = []
    for count in POST_COUNTS:
        workspace = folder / f"workspace-{count}"
        measure(EANBS, "init", workspace, "--data", write_posts(folder / f"{count}.csv", count))
        runs.append(measure(EANBS, "run", workspace, "--until", "validate"))
        status = measure(BIN / "dvc", "--cd", workspace, "status", "validate")
        print(f"{count:,} posts: {runs[-1]}; dvc status {status.seconds:.1f} s")
    report_growth(*runs)


def nearest_neighbours(vectors):
    return Neighbours(vectors).nearest(vectors, NEIGHBOURS + 1)


def neighbours():
    """The search for similar pictures, on generated vectors. No other step could grow faster than the pictures."""
    rng = np.random.default_rng(0)
    for count in VECTOR_COUNTS:
        # Like real embeddings, these vary in fewer directions than they have. Each has one edited copy.
        originals = rng.normal(size=(count // 2, 32)) @ rng.normal(size=(32, 384)) / 32**0.5
        vectors = np.concatenate([originals, originals + 0.5 * rng.normal(size=originals.shape)])
        vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float16)
        found, seconds = timed(nearest_neighbours, vectors)
        recall = (found == np.roll(np.arange(count), count // 2)[:, None]).any(1).mean()
        print(f"{count:,} vectors: {seconds:.1f} s, {recall:.1%} of copies proposed")


def scoring(folder: Folder):
    """`eanbs score` as the number of posts grows tenfold, with a tiny model."""
    bundle, runs = tiny_bundle(folder), []
    for count in POST_COUNTS:
        table = write_posts(folder / f"{count}.csv", count)
        runs.append(measure(EANBS, "score", table, "--model", bundle, "--out", folder / "scores.parquet"))
        print(f"{count:,} rows: {runs[-1]}")
    report_growth(*runs)


def huge_pictures(folder, scale):
    content = encoded(picture(0).convert("RGBA").resize((10_000, 7_900), Image.Resampling.NEAREST), compress_level=1)
    for number in range(4 * scale):
        (folder / f"{number}.png").write_bytes(content + bytes(number))  # No two files are the same.
    return [{"text": "a", "image": f"{number}.png"} for number in range(4 * scale)]


def long_texts(folder, scale):
    text = "a word " * 143_000
    return [{"text": text}] * 600 * scale


def long_image_cells(folder, scale):
    return [{"text": "a", "image": f"{number}.jpg," * 270_000 * scale} for number in range(5)]


def many_columns(folder, scale):
    return [{"text": "a", **{f"c{column}": f"{row} {column}" for column in range(10_000 * scale)}} for row in range(60)]


def near_identical(count, seed):
    rng = random.Random(seed)
    claim = invent_text(random.Random(0), "flood", True)
    return [{"text": f"{claim} {rng.randrange(10**6)}", "label": rng.choice(["fake", "real"])} for _ in range(count)]


def large_inputs(folder: Folder):
    """Inputs that are large in one way, at one size and at ten times it, with a tiny model."""
    bundle, table = tiny_bundle(folder), folder / "posts.csv"
    for scale in INPUT_SCALES:
        for make_rows in (huge_pictures, long_texts, long_image_cells, many_columns):
            write_table(table, make_rows(folder, scale))
            run = measure(EANBS, "score", table, "--model", bundle, "--out", folder / "scores.parquet", may_fail=True)
            print(f"{make_rows.__name__} × {scale}: {run}")
        labelled = write_table(folder / f"labelled-{scale}.csv", near_identical(2000 * scale, seed=1))
        known = init(folder / f"known-{scale}", labelled, {"dedupe.encoder": folder / "dinov2"})
        eanbs("run", known, "--until", "dedupe")
        write_table(table, near_identical(2000 * scale, seed=2))
        options = ["--model", bundle, "--seen", known, "--out", folder / f"desk-{scale}"]
        run = measure(EANBS, "review", table, *options, may_fail=True)
        print(f"review --seen × {scale}: {run}")


def invented(data):
    rng, noise = random.Random(0), np.random.default_rng(0)
    sets = [read_fact_checks(data / name / "fact_checks.csv") for name in ("checkthat2022", "checkthat2025")]
    for number in range(1, FACT_CHECKS):
        one, other = rng.sample(sets[number % 2], 2)
        halves = ((getattr(one, name), getattr(other, name)) for name in ("claim", "title", "summary"))
        check = FactCheck(str(number), *(a[: len(a) // 2] + b[len(b) // 2 :] for a, b in halves))
        yield number, "", check, (noise.standard_normal((2, 384)) / 384**0.5).astype(np.float16)


def large_index(data: Data, folder: Folder):
    """An index of 200,000 fact-checks: the time to its first answer, its memory, its speed, and an addition.

    Each fact-check joins halves of two real ones, and half of them have a title and a summary. Their vectors are
    random, since encoding them would take most of the time and has no say in these figures.
    """
    index = folder / "large"
    if not index.exists():
        first = write_table(folder / "first.csv", [{"claim": "The first claim"}])
        measure(EANBS, "index", first, "--out", index)
        with closing(Store.open(index)) as store:
            store.change(invented(data))
    posts = pl.read_csv(data / "checkthat2025/posts.csv").select("id", "text").sample(MATCHED_POSTS + 1, seed=0)
    table, out = folder / "posts.csv", folder / "matches.csv"
    one, many = measure_one_and_all(posts, table, EANBS, "match", table, "--index", index, "--out", out)
    each = 1000 * (many.processor_seconds - one.processor_seconds) / MATCHED_POSTS
    print(f"One post: {one.seconds:.1f} s. Each further one: {each:.0f} ms of processor time")
    print(f"Peak memory: {many.gigabytes:.2f} GB. On disk: {(index / FILE).stat().st_size / 1e9:.2f} GB")
    table = write_table(folder / "one.csv", [{"claim": f"A new claim, number {random.random()}"}])
    print(f"Adding one fact-check: {measure(EANBS, 'index', table, '--out', index).seconds:.1f} s")


if __name__ == "__main__":
    run_study(__doc__, curation, neighbours, scoring, large_inputs, large_index)
