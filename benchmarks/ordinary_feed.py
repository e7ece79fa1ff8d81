"""What a model that learnt from a biased benchmark does to an ordinary feed, without and with a sample of that feed.

python -m benchmarks.ordinary_feed DATA DIR

`small` learns from 1,200 posts of covid2021/labelled.csv. Half of feed.csv is the sample, and the other half is scored.
So is infodemic/en.csv, a larger feed with labels. Finished workspaces in DIR are kept.
"""

import sys
from pathlib import Path

import polars as pl
from sklearn.metrics import roc_auc_score

from benchmarks.measure import BIN, measure
from eanbs import Detector
from eanbs.config import Source
from eanbs.evaluation.bundles import evaluate_bundles
from eanbs.preprocessing.text.cleaning import clean
from eanbs.scoring.batch import score_file


def scored(posts, bundle, share=None):
    posts.select("id", "text").write_csv(table := bundle.parent.with_name("posts.csv"))
    source, out = Source(path=str(table), columns={"image": ""}), table.with_name("scores.parquet")
    score_file(source, Detector.load(bundle, fake_share=share, lazy=True), str(out))
    return posts.hstack(pl.read_parquet(out).drop("id"))


def outcomes(scores):
    return dict(scores.select(pl.coalesce("reason", "verdict")).to_series().value_counts(sort=True).rows())


def auc(fakes, others):
    return f"{roc_auc_score([1] * len(fakes) + [0] * len(others), [*fakes['p_fake'], *others['p_fake']]):.3f}"


def report(data, bundle, learnt, test, feed):
    feed, known = scored(feed, bundle), scored(test, bundle, share=0.5)
    fakes, reals, flagged = known.filter(label="fake"), known.filter(label="real"), known.filter(verdict="fake")
    print(f"  The feed's {len(feed)} posts: {outcomes(feed)}; {(feed['p_fake'] >= 0.5).mean():.1%} score 0.5 or more")
    false, true = feed.filter(false_information="yes"), feed.filter(false_information="no")
    print(f"  Its {len(false)} falsehoods: {outcomes(false)}; AUC against its true claims {auc(false, true)}")
    sampled = set(map(clean, pl.read_csv(bundle.parents[1] / "sample.csv")["text"]))
    large = pl.read_csv(data / "infodemic/en.csv", infer_schema=False)
    large = scored(large.filter(pl.Series([clean(text) not in sampled for text in large["text"]])), bundle)
    for label in ("fake", "real"):
        print(
            f"  A larger feed's {len(large.filter(label=label))} {label} posts: {outcomes(large.filter(label=label))}"
        )
    print(f"  Its own fakes have an AUC of {auc(large.filter(label='fake'), large.filter(label='real'))}")
    print(f"  Known fakes against the feed: AUC {auc(fakes, feed)}. The test file: AUC {auc(fakes, reals)}")
    precision = len(flagged.filter(label="fake")) / max(len(flagged), 1)
    print(
        f"  The test file at a share of 0.5: {len(flagged) / len(known):.1%} are fake, {precision:.1%} of them rightly"
    )
    rare = scored(pl.concat([test.filter(label="real").head(490), test.filter(label="fake").head(10)]), bundle)
    print(f"  490 real posts: {outcomes(rare.filter(label='real'))}; 10 fakes: {outcomes(rare.filter(label='fake'))}")
    mum = Detector.load(bundle).predict("My mum died of coronavirus last night.")
    print(f"  A bereavement: {mum.verdict} ({mum.reason}), at {mum.p_fake:.3f}")
    pl.concat([learnt.head(300), test.head(300)]).write_csv(mixed := bundle.parent.with_name("mixed.csv"))
    source = Source(path=str(mixed), columns={"image": ""})
    result = evaluate_bundles(source, [Detector.load(bundle, lazy=True)], bundle.parent.with_suffix(".evaluation"))
    print(f"  600 posts, half from the training table: {result.posts} are measured, at an AUC of {result.auc:.3f}")


def main(data, folder):
    folder.mkdir(parents=True, exist_ok=True)
    labelled, test, feed = (pl.read_csv(data / f"covid2021/{name}.csv") for name in ("labelled", "test", "feed"))
    learnt, feed = labelled.sample(1200, seed=0), feed.sample(fraction=1, shuffle=True, seed=0)
    learnt.write_csv(folder / "labelled.csv")
    feed.head(len(feed) // 2).select("id", "text").write_csv(folder / "sample.csv")
    for name, options in (("with", ["--feed", folder / "sample.csv"]), ("without", [])):
        if not (work := folder / name).exists():
            measure(BIN / "eanbs", "init", work, "--data", folder / "labelled.csv", "--recipe", "small", *options)
        measure(BIN / "eanbs", "run", work)
        print(f"{name.capitalize()} a sample of the feed")
        report(data, work / "bundle", learnt, test, feed.tail(-(len(feed) // 2)))


if __name__ == "__main__":
    main(*(Path(each).resolve() for each in sys.argv[1:]))
