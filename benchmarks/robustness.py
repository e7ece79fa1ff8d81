"""Posts unlike the training posts: an ordinary feed, other subjects, screenshots, and edited copies of pictures."""

import json
import random
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from benchmarks.common import (
    CAPTION,
    Data,
    Existing,
    Folder,
    as_screenshots,
    read_strings,
    run_study,
    trained_workspace,
)
from eanbs import Detector
from eanbs.config import Source
from eanbs.copies.labelled import LabelledIndex
from eanbs.cores import CORES
from eanbs.curation.posts import load_posts
from eanbs.curation.shards import Shards
from eanbs.demo import invent_text
from eanbs.evaluation.bundles import evaluate_bundles
from eanbs.fact_checks.matching import Matcher
from eanbs.media.examiner import Examiner
from eanbs.post import UnusableImage
from eanbs.preprocessing.images.decoding import DRAFT_SIDE, decode
from eanbs.preprocessing.ocr.picture_words import with_words
from eanbs.preprocessing.ocr.wordiness import is_mostly_words
from eanbs.preprocessing.text.cleaning import clean
from eanbs.scoring.batch import score_file
from eanbs.storage.cache import MemoryCache
from eanbs.workspace import Workspace
from tests.edits import EDITS
from tests.helpers import build, encoded
from tests.screenshots import LOOKS

PLANTED = 200
TRACED = 300


def scored(posts, bundle, share=None):
    posts.select("id", "text").write_csv(table := bundle.parent.with_name("posts.csv"))
    source, out = Source(path=str(table), columns={"image": ""}), table.with_name("scores.parquet")
    score_file(source, Detector.load(bundle, fake_share=share, lazy=True), str(out))
    return posts.hstack(pl.read_parquet(out).drop("id"))


def outcomes(scores):
    return dict(scores.select(pl.coalesce("reason", "verdict")).to_series().value_counts(sort=True).rows())


def auc(fakes, others):
    return f"{roc_auc_score([1] * len(fakes) + [0] * len(others), [*fakes['p_fake'], *others['p_fake']]):.3f}"


def report_feed(data, bundle, learnt, test, feed):
    feed, known = scored(feed, bundle), scored(test, bundle, share=0.5)
    print(f"  The feed's {len(feed)} posts: {outcomes(feed)}; {(feed['p_fake'] >= 0.5).mean():.1%} score 0.5 or more")
    false, true = feed.filter(false_information="yes"), feed.filter(false_information="no")
    print(f"  Its {len(false)} falsehoods: {outcomes(false)}; AUC against its true claims {auc(false, true)}")

    sampled = set(map(clean, pl.read_csv(bundle.parents[1] / "sample.csv")["text"]))
    large = read_strings(data / "infodemic/en.csv")
    large = scored(large.filter(pl.Series([clean(text) not in sampled for text in large["text"]])), bundle)
    for label in ("fake", "real"):
        own = large.filter(label=label)
        print(f"  A larger feed's {len(own)} {label} posts: {outcomes(own)}")
    print(f"  Its own fakes have an AUC of {auc(large.filter(label='fake'), large.filter(label='real'))}")

    fakes, reals, flagged = known.filter(label="fake"), known.filter(label="real"), known.filter(verdict="fake")
    print(f"  Known fakes against the feed: AUC {auc(fakes, feed)}. The test file: AUC {auc(fakes, reals)}")
    share = len(flagged) / len(known)
    precision = len(flagged.filter(label="fake")) / max(len(flagged), 1)
    print(f"  The test file at a share of 0.5: {share:.1%} are fake, {precision:.1%} of them rightly")
    rare = scored(pl.concat([test.filter(label="real").head(490), test.filter(label="fake").head(10)]), bundle)
    print(f"  490 real posts: {outcomes(rare.filter(label='real'))}; 10 fakes: {outcomes(rare.filter(label='fake'))}")
    mum = Detector.load(bundle).predict("My mum died of coronavirus last night.")
    print(f"  A bereavement: {mum.verdict} ({mum.reason}), at {mum.p_fake:.3f}")

    pl.concat([learnt.head(300), test.head(300)]).write_csv(mixed := bundle.parent.with_name("mixed.csv"))
    source = Source(path=str(mixed), columns={"image": ""})
    result = evaluate_bundles(source, [Detector.load(bundle, lazy=True)], bundle.parent.with_suffix(".evaluation"))
    print(f"  600 posts, half from the training table: {result.posts} are measured, at an AUC of {result.auc:.3f}")


def ordinary_feed(data: Data, folder: Folder):
    """What a model that learnt from a biased benchmark does to an ordinary feed, without and with a sample of it.

    `small` learns from 1,200 posts of covid2021/labelled.csv. Half of feed.csv is the sample, and the other half is
    scored. So is infodemic/en.csv, a larger feed with labels. Finished workspaces in DIR are kept.
    """
    labelled, test, feed = (pl.read_csv(data / f"covid2021/{name}.csv") for name in ("labelled", "test", "feed"))
    learnt = labelled.sample(1200, seed=0)
    learnt.write_csv(table := folder / "labelled.csv")
    feed = feed.sample(fraction=1, shuffle=True, seed=0)
    half = len(feed) // 2
    feed.head(half).select("id", "text").write_csv(sample := folder / "sample.csv")
    for name, options in (("with", ["--feed", sample]), ("without", [])):
        workspace = trained_workspace(folder / name, table, "--recipe", "small", *options)
        print(f"{name.capitalize()} a sample of the feed")
        report_feed(data, workspace.bundle, learnt, test, feed.tail(-half))


def off_topic(data: Data, bundle: Existing):
    """How many posts on other subjects get a verdict from a bundle that was trained on PHEME.

    The texts in off_topic.txt are model-written. They hold hoaxes, ordinary posts and nonsense, in fifteen languages.
    """
    detector = Detector.load(bundle)
    texts = Path(__file__).with_name("off_topic.txt").read_text(encoding="utf-8").splitlines()
    images = sorted(path for path in (data / "mediaeval2015").rglob("*") if path.suffix in (".jpg", ".png", ".jpeg"))
    sets = {
        "Texts on other subjects": [(text, None) for text in texts],
        "The same, each with a picture from PHEME": list(zip(texts, sorted(data.glob("pheme/images/*")), strict=False)),
        "MediaEval's pictures with no text": [(None, image) for image in images],
    }
    for title, posts in sets.items():
        scores = list(detector.predict_many(posts))
        verdicts = Counter(score.verdict for score in scores)
        print(f"{title}: {len(posts)} posts, {sum(score.familiar for score in scores)} familiar, {dict(verdicts)}")


def screenshots(data: Data, bundle: Existing, index: Existing):
    """Texts as screenshots under a bland caption, beside the same texts typed.

    BUNDLE lies in a finished workspace on PHEME, and INDEX holds CheckThat! 2022's fact-checks.
    """
    detector = Detector.load(bundle)
    texts = load_posts(Workspace(bundle.parent)).filter(split="test")["text"]
    typed, shown = (
        np.array([score.p_fake for score in detector.predict_many(posts)], float)
        for posts in ([(text, None) for text in texts], [(CAPTION, image) for image in as_screenshots(texts)])
    )
    print(f"{len(texts)} test texts: rank correlation {spearmanr(typed, shown, nan_policy='omit').statistic:.3f}")
    for number, look in enumerate(LOOKS):
        rows = slice(number, None, len(LOOKS))
        print(f"  {look.__name__}: {spearmanr(typed[rows], shown[rows], nan_policy='omit').statistic:.3f}")

    matcher = Matcher(index)
    reader = matcher.encoders.word_reader()
    posts = pl.read_csv(data / "checkthat2022/posts.csv").filter(part="devtest")
    with ThreadPoolExecutor(CORES) as pool:
        read = [with_words(CAPTION, words.text) for words in pool.map(reader.read_file, as_screenshots(posts["text"]))]
    for title, queries in (("typed", posts["text"].to_list()), ("as screenshots", read)):
        found = zip(matcher.match_texts(queries), posts["fact_check"], strict=True)
        precisions = [sum(1 / rank for rank, each in enumerate(top, 1) if each.fact_check == own) for top, own in found]
        print(f"devtest {title}: MAP@5 {np.mean(precisions):.3f}")

    images = [decode(path.read_bytes(), DRAFT_SIDE) for path in sorted(data.glob("pheme/images/*"))]
    began, share = time.process_time(), np.mean(list(map(is_mostly_words, images)))
    milliseconds = 1000 * (time.process_time() - began) / len(images)
    print(f"The test for words passes {share:.0%} of PHEME's images, in {milliseconds:.1f} ms each")


def planted_copies(table: Existing, folder: Folder):
    """Plant edited copies of a table's pictures under unrelated texts, and see how many join their source's group."""
    rng = random.Random(0)
    posts = read_strings(table).select("id", "text", "image", "label")
    data = shutil.copytree(table.parent, folder / "data", copy_function=shutil.copyfile)
    sources = rng.sample(posts.unique("image", keep="first", maintain_order=True).rows(), PLANTED)
    planted = []
    for (id, _, image, label), edit in zip(sources, cycle(EDITS)):
        name = str(Path(image).with_name(f"planted-{id}.jpg"))
        EDITS[edit](decode((data / image).read_bytes())).save(data / name, quality=85)
        text = invent_text(rng, "flood", rng.random() < 0.5)
        planted.append({"id": f"copy-{id}", "text": text, "image": name, "label": label, "source": id, "edit": edit})
    pl.concat([posts, pl.DataFrame(planted).select(posts.columns)]).write_csv(data / "planted.csv")

    workspace = build(folder / "workspace", data / "planted.csv", {}, until="validate")
    splits = pl.read_parquet(workspace.splits)
    group = dict(splits.select("id", "group").rows())
    found = pl.DataFrame(
        [{**each, "found": group.get(each["id"], "") == group.get(each["source"])} for each in planted]
    )
    print(found.group_by("edit").agg(pl.sum("found"), planted=pl.len()).sort("edit"))
    print(f"Joined their source: {found['found'].sum()} of {PLANTED}")
    print(f"Largest group: {splits['group'].value_counts()['count'].max() / len(splits):.1%}")
    print("Shares:", json.loads(workspace.summary("split").read_text())["shares"])
    print("Report:", workspace.data_report)


def traced_copies(data: Data, bundle: Existing):
    """How many edited pictures the desk traces to their labelled source. BUNDLE lies in a workspace on PHEME."""
    workspace = Workspace(bundle.parent)
    known, shards = LabelledIndex(workspace.labelled), Shards(workspace.images)
    examiner = Examiner.of(Detector.load(bundle, lazy=True).encoders, MemoryCache(), takes_stills=True)

    def sources(content):
        try:
            still = examiner.examine(content).stills[0]
        except UnusableImage:
            return set()
        return {known.stills[rows[0]][0]["key"] for rows in known.with_picture(still)}

    def traced(key, edit):
        return key in sources(encoded(EDITS[edit](shards.image(key)), "JPEG", quality=85))

    keys = random.Random(1).sample(sorted({stills[0]["key"] for stills in known.stills if stills}), TRACED)
    files = [path for name in ("mediaeval2015", "weibo") for path in sorted((data / name).rglob("*"))]
    others = [path for path in files if path.suffix.lower() in (".jpg", ".jpeg", ".png", ".gif")]
    with ThreadPoolExecutor(CORES) as pool:
        found = list(pool.map(traced, keys, cycle(EDITS)))
        missed = Counter(edit for edit, hit in zip(cycle(EDITS), found) if not hit)
        print(f"Traced to their source: {sum(found)} of {len(keys)}; missed: {dict(missed)}")
        wrong = sum(map(bool, pool.map(lambda path: sources(path.read_bytes()), others)))
        print(f"Pictures of other sets that matched: {wrong} of {len(others)}")


if __name__ == "__main__":
    run_study(__doc__, ordinary_feed, off_topic, screenshots, planted_copies, traced_copies)
