"""Fit and measure the matching of fact-checks, on CheckThat! 2022.

python -m benchmarks.fact_checks DATA DIR fit
python -m benchmarks.fact_checks DATA DIR measure [TRANSLATIONS]

`fit` sees only the parts `train` and `dev`, and rewrites eanbs/fact_checks/coefficients.json.
TRANSLATIONS is a tab-separated table with the `id` and the `translation` of some posts from `devtest`.
"""

import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression

from eanbs.fact_checks.index import load_table, open_index
from eanbs.fact_checks.matching import COEFFICIENTS, Coefficients
from eanbs.fact_checks.search import MEASURES, Candidates, Search
from eanbs.fact_checks.words import readable
from eanbs_export.index import build_index

FALSE_ALARMS = 0.04
"""`same_claim` may mark another fact-check for this share of the posts whose own is gone. Many have a near twin."""


class Task:
    def __init__(self, data, folder):
        self.data, self.index = data, folder / "index"
        build_index([data / "checkthat2022/fact_checks.csv"], self.index)
        self.checks, self.vectors = load_table(self.index)
        self.search, self.encoder = Search(self.checks, self.vectors), open_index(self.index).text_encoder()
        rows = {check.id: row for row, check in enumerate(self.checks)}
        pairs = pl.read_csv(data / "checkthat2022/posts.csv").with_columns(
            right=pl.col("fact_check").replace_strict(rows)
        )
        self.posts = pairs.group_by("id", "text", "part", maintain_order=True).agg("right")

    def candidates(self, texts, search=None):
        texts = list(map(readable, texts))
        return (search or self.search).candidates(texts, self.encoder.unit_vectors(texts))


def without(candidates, rows):
    kept = ~np.isin(candidates.rows, rows)
    return Candidates(candidates.rows[kept], candidates.measures[kept])


def fit_weights(found, right):
    """Make each post's own fact-check the likeliest of its candidates."""
    lists = [(each.measures, np.isin(each.rows, rows)) for each, rows in zip(found, right, strict=True)]
    lists = [(measures, is_right) for measures, is_right in lists if is_right.any()]
    spread = np.concatenate([measures for measures, _ in lists]).std(0)

    def loss(weights):
        total, gradient = 2 * weights @ weights, 4 * weights
        for measures, is_right in lists:
            logs = special.log_softmax(measures / spread @ weights)
            total -= logs[is_right].mean()
            gradient = gradient + (np.exp(logs) - is_right / is_right.sum()) @ measures / spread
        return total, gradient

    weights = optimize.minimize(loss, np.zeros(len(MEASURES)), jac=True).x / spread
    return dict(zip(MEASURES, weights.round(3).tolist(), strict=True))


def mean_average_precision(model, found, right):
    hits = [np.isin(model.rank(each)[0], rows) for each, rows in zip(found, right, strict=True)]
    return np.mean(
        [(each * each.cumsum() / np.arange(1, 6)).sum() / len(rows) for each, rows in zip(hits, right, strict=True)]
    )


def fit(task):
    posts = task.posts.filter(pl.col("part") != "devtest")
    found, right = task.candidates(posts["text"]), posts["right"].to_list()
    model = Coefficients(weights=fit_weights(found, right), usual_background=0, calibration=[], same_claim_from=1)
    for part in ("train", "dev"):
        rows = np.flatnonzero(posts["part"] == part)
        print(
            f"{part}: MAP@5 {mean_average_precision(model, [found[at] for at in rows], [right[at] for at in rows]):.3f}"
        )

    # In a feed most posts have no fact-check, so each post counts a second time without its own.
    orphans = list(map(without, found, right))
    ranked = list(map(model.rank, found + orphans))
    model.usual_background = round(float(np.quantile([scores[-1] for _, scores in ranked], 0.25)), 3)
    evidence = np.concatenate([model.evidence(scores) for _, scores in ranked])
    is_right = np.concatenate([np.isin(rows, own) for (rows, _), own in zip(ranked, right * 2, strict=True)])
    model.calibration = (
        LogisticRegression(C=100, fit_intercept=False, max_iter=1000).fit(evidence, is_right).coef_[0].round(3).tolist()
    )
    best_wrong = [model.similarities(model.rank(each)[1])[0] for each in orphans]
    model.same_claim_from = round(float(np.quantile(best_wrong, 1 - FALSE_ALARMS)), 3)
    COEFFICIENTS.write_text(model.model_dump_json(indent=1) + "\n")
    report("train and dev", model, found, right)


def marked(model, candidates):
    rows, scores = model.rank(candidates)
    return set(rows[model.similarities(scores) >= model.same_claim_from].tolist())


def report(title, model, found, right):
    pairs = list(zip(found, right, strict=True))
    found_share = np.mean([bool(marked(model, each) & {*rows}) for each, rows in pairs])
    print(
        f"{title}, {len(found)} posts: MAP@5 {mean_average_precision(model, found, right):.3f};",
        f"same_claim marks the right one for {found_share:.1%},",
        f"and without that another for {np.mean([bool(marked(model, without(*pair))) for pair in pairs]):.1%}",
    )


def measure(task, translations=None):
    model, posts = Coefficients.model_validate_json(COEFFICIENTS.read_bytes()), task.posts.filter(part="devtest")
    report("devtest", model, task.candidates(posts["text"]), posts["right"].to_list())
    if translations:
        translated = pl.read_csv(translations, separator="\t", quote_char=None).join(posts, on="id")
        for column in ("translation", "text"):
            report(f"The {column}s", model, task.candidates(translated[column]), translated["right"].to_list())

    texts, began = pl.read_csv(task.data / "pheme/posts.csv")["text"], time.process_time()
    flagged = np.mean([bool(marked(model, each)) for each in task.candidates(texts)])
    print(f"PHEME's texts: {flagged:.1%} flagged, {1000 * (time.process_time() - began) / len(texts):.0f} ms a post")

    own = sorted({rows[0] for rows in posts["right"].to_list()[:10]})
    small = Search([task.checks[row] for row in own], task.vectors[own])
    right = [[own.index(rows[0])] for rows in posts["right"].to_list()[:10]]
    report("an index of only their own", model, task.candidates(posts["text"][:10], small), right)
    flagged = np.mean([bool(marked(model, each)) for each in task.candidates(texts[::4], small)])
    print(f"  PHEME's texts: {flagged:.1%} flagged")


if __name__ == "__main__":
    {"fit": fit, "measure": measure}[sys.argv[3]](
        Task(*(Path(each).resolve() for each in sys.argv[1:3])), *sys.argv[4:]
    )
