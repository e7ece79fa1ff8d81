"""Texts as screenshots under a bland caption, beside the same texts typed. Each text gets one of five looks.

python -m benchmarks.screenshots DATA WORKSPACE INDEX

WORKSPACE is a finished one on PHEME, and INDEX holds CheckThat! 2022's fact-checks.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import spearmanr

from eanbs import Detector
from eanbs.cores import CORES
from eanbs.curation.posts import load_posts
from eanbs.fact_checks.matching import Matcher
from eanbs.preprocessing.images.decoding import DRAFT_SIDE, decode
from eanbs.preprocessing.ocr.picture_words import with_words
from eanbs.preprocessing.ocr.wordiness import is_mostly_words
from eanbs.workspace import Workspace
from tests.helpers import encoded
from tests.screenshots import LOOKS

CAPTION = "Look at this"


def render(texts):
    return [encoded(look(text), "JPEG", quality=85) for text, look in zip(texts, cycle(LOOKS))]


def main(data, workspace, index):
    detector, texts = Detector.load(workspace.bundle), load_posts(workspace).filter(split="test")["text"]
    typed, shown = (
        np.array([score.p_fake for score in detector.predict_many(posts)], float)
        for posts in ([(text, None) for text in texts], [(CAPTION, image) for image in render(texts)])
    )
    print(f"{len(texts)} test texts: rank correlation {spearmanr(typed, shown, nan_policy='omit').statistic:.3f}")
    for number, look in enumerate(LOOKS):
        rows = slice(number, None, len(LOOKS))
        print(f"  {look.__name__}: {spearmanr(typed[rows], shown[rows], nan_policy='omit').statistic:.3f}")

    matcher = Matcher(index)
    reader = matcher.encoders.word_reader()
    posts = pl.read_csv(data / "checkthat2022/posts.csv").filter(part="devtest")
    with ThreadPoolExecutor(CORES) as pool:
        read = [with_words(CAPTION, words.text) for words in pool.map(reader.read_file, render(posts["text"]))]
    for title, queries in (("typed", posts["text"].to_list()), ("as screenshots", read)):
        found = zip(matcher.match_texts(queries), posts["fact_check"], strict=True)
        precisions = [sum(1 / rank for rank, each in enumerate(top, 1) if each.fact_check == own) for top, own in found]
        print(f"devtest {title}: MAP@5 {np.mean(precisions):.3f}")

    images = [decode(path.read_bytes(), DRAFT_SIDE) for path in sorted(data.glob("pheme/images/*"))]
    began, share = time.process_time(), np.mean(list(map(is_mostly_words, images)))
    milliseconds = 1000 * (time.process_time() - began) / len(images)
    print(f"The test for words passes {share:.0%} of PHEME's images, in {milliseconds:.1f} ms each")


if __name__ == "__main__":
    data, root, index = (Path(each).resolve() for each in sys.argv[1:])
    main(data, Workspace(root), index)
