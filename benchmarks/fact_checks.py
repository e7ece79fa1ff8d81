"""Fit and measure the matching of fact-checks, on CheckThat! 2022 and 2025.

python -m benchmarks.fact_checks DATA DIR fit
python -m benchmarks.fact_checks DATA DIR measure

`fit` sees only the posts of the parts `train` and `dev`, and rewrites eanbs/fact_checks/coefficients.json.
"""

import random
import re
import sys
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
from scipy import optimize, special
from sklearn.feature_extraction.text import TfidfVectorizer

from eanbs.cache import DiskCache
from eanbs.fact_checks.conflicts import differences
from eanbs.fact_checks.fact_check import FactCheck
from eanbs.fact_checks.index import encoded_texts, open_index
from eanbs.fact_checks.ranking import COEFFICIENTS, COLUMNS, EVIDENCE, Coefficients, columns_of
from eanbs.fact_checks.reading import read_fact_checks
from eanbs.fact_checks.search import Candidates, Search
from eanbs.fact_checks.store import Store
from eanbs.fact_checks.words import readable
from eanbs.post import batched
from eanbs_export.index import build_index
from tests.helpers import write_table

FALSE_ALARMS = 0.045
"""`same_claim` may mark a fact-check for this share of the claims that are not in the index. Some have a twin there."""


@dataclass(frozen=True)
class Query:
    text: str
    right: frozenset[str]
    """The ids of its own fact-checks."""
    language: str = ""


@dataclass(frozen=True)
class Found:
    query: Query
    candidates: Candidates
    checks: list[FactCheck]

    @property
    def is_right(self):
        return np.array([check.id in self.query.right for check in self.checks])

    def highest_similarity(self, model, right):
        """Give that of the best right or wrong match which has no conflict."""
        best, similarities = model.rank(self.candidates), model.similarities(self.candidates)
        rows = sorted((row for row in best if self.is_right[row] == right), key=lambda row: -similarities[row])
        clear = (row for row in rows if similarities[row] < 0.1 or not differences(self.query.text, self.checks[row]))
        return next((similarities[row] for row in clear), 0)

    def without_its_own(self):
        kept = ~self.is_right
        candidates = replace(
            self.candidates, numbers=self.candidates.numbers[kept], measures=self.candidates.measures[kept]
        )
        return Found(self.query, candidates, [check for check, stays in zip(self.checks, kept, strict=True) if stays])


class Task:
    def __init__(self, data, name, encoder, parts, claims_only=False):
        self.name, self.encoder = name + ", claims alone" * claims_only, encoder
        self.checks = read_fact_checks(data / name / "fact_checks.csv")
        self.checks = [FactCheck(each.id, each.claim) if claims_only else each for each in self.checks]
        pairs = pl.read_csv(data / name / "posts.csv").filter(pl.col("part").is_in(parts))
        pairs = pairs if "language" in pairs else pairs.with_columns(language=pl.lit("eng"))
        posts = pairs.group_by("id", "text", "language", maintain_order=True).agg("fact_check").drop("id").rows()
        self.posts = [Query(readable(text), frozenset(right), language) for text, language, right in posts]
        self.posts = random.Random(0).sample(self.posts, len(self.posts))

    def search(self, checks, queries):
        vectors = self.encoder.unit_vectors([readable(text) for check in checks for text in encoded_texts(check)])
        pairs = vectors.astype(np.float16).reshape(len(checks), 2, -1)
        (store := Store.create()).change((at, "", check, pairs[at]) for at, check in enumerate(checks))
        search, found = Search(store), []
        for batch in batched(queries, 64):
            texts = [query.text for query in batch]
            for query, each in zip(batch, search.candidates(texts, self.encoder.unit_vectors(texts)), strict=True):
                found.append(Found(query, each, [checks[number] for number in each.numbers]))
        return found

    def in_small_indexes(self, size, posts):
        """Search many indexes of one size, each for some posts of which half have their fact-check in it."""
        rng, found = random.Random(size), []
        for batch in batched(posts, 2 * size // 5):
            wanted, others = (frozenset().union(*(a.right for a in half)) for half in (batch[::2], batch[1::2]))
            rest = [check for check in self.checks if check.id not in wanted | others]
            checks = [check for check in self.checks if check.id in wanted - others]
            found += self.search(checks + rng.sample(rest, size - len(checks)), batch)
        return found

    def other_half(self, size=None):
        """Search half of the fact-checks, or some of them, for the claims of posts whose own are in the other half."""
        own = {id: post.language for post in self.posts[:500] for id in post.right}
        queries = [Query(readable(each.claim), frozenset(), own[each.id]) for each in self.checks if each.id in own]
        rest = [check for check in self.checks if check.id not in own]
        return self.search(random.Random(0).sample(rest, size or len(self.checks) // 2), queries)

    def in_each_language(self, size=400):
        """Search the claims of a language's posts for those of its other posts."""
        by_id, found = {check.id: check for check in self.checks}, []
        for language in sorted({post.language for post in self.posts}):
            ids = dict.fromkeys(id for post in self.posts if post.language == language for id in sorted(post.right))
            own = [by_id[id] for id in ids if id in by_id]
            checks, others = own[: min(size, len(own) // 2)], own[min(size, len(own) // 2) :][:150]
            found += self.search(checks, [Query(readable(each.claim), frozenset(), language) for each in others])
        return found


def bounds(names):
    """More in common must never count against a candidate."""
    return [(None if name.startswith(("length", "one")) else 0, None) for name in names]


def fit_weights(found):
    """Make each post's own fact-check the likeliest of its candidates."""
    found = [each for each in found if each.is_right.any()]
    measures = np.concatenate([columns_of(each.candidates) for each in found])
    spread, owners = measures.std(0), np.repeat(np.arange(len(found)), [len(each.checks) for each in found])
    wanted = np.concatenate([each.is_right / each.is_right.sum() for each in found])

    def loss(weights):
        scores = measures / spread @ weights
        logs = scores - np.log(np.bincount(owners, np.exp(scores)))[owners]
        return 2 * weights @ weights - wanted @ logs, 4 * weights + (np.exp(logs) - wanted) @ measures / spread

    weights = optimize.minimize(loss, np.zeros(len(COLUMNS)), jac=True, bounds=bounds(COLUMNS)).x / spread
    return dict(zip(COLUMNS, weights.round(3).tolist(), strict=True))


def fit_calibration(evidence, is_right):
    def loss(weights):
        logits = evidence @ weights
        total = np.logaddexp(0, logits).sum() - logits @ is_right + weights @ weights / 2
        return total, (special.expit(logits) - is_right) @ evidence + weights

    weights = optimize.minimize(loss, np.zeros(len(EVIDENCE)), jac=True, bounds=bounds(EVIDENCE)).x
    return dict(zip(EVIDENCE, weights.round(3).tolist(), strict=True))


def precision_at_five(hits, right):
    return (hits * hits.cumsum() / np.arange(1, len(hits) + 1)).sum() / right


def mean_average_precision(model, found):
    return np.mean([precision_at_five(a.is_right[model.rank(a.candidates)], len(a.query.right)) for a in found])


def fit(data, encoder):
    tasks = [Task(data, "checkthat2022", encoder, ["train", "dev"], claims_only) for claims_only in (False, True)]
    tasks.append(Task(data, "checkthat2025", encoder, ["train"]))
    whole = [task.search(task.checks, task.posts[:2400]) for task in tasks]
    model = Coefficients(weights=fit_weights(list(chain(*whole))), calibration={}, usual_rival=0, same_claim_from=1)
    for task, found in zip(tasks, whole, strict=True):
        print(f"{task.name}: MAP@5 {mean_average_precision(model, found):.3f}", flush=True)

    # In a feed most posts have no fact-check, so each post counts a second time without its own.
    orphans = [[each.without_its_own() for each in found] for found in whole]
    claims = [task.other_half() for task in tasks] + [tasks[-1].in_each_language()]
    small = [task.in_small_indexes(size, task.posts[:320]) for task in tasks for size in (50, 400)]
    model.usual_rival = round(np.median([model.rival(each.candidates) for found in whole for each in found]), 3)
    examples = [(each, model.rank(each.candidates)) for found in whole + orphans + claims + small for each in found]
    evidence = np.concatenate([model.evidence(each.candidates)[best] for each, best in examples])
    is_right = np.concatenate([each.is_right[best] for each, best in examples])
    model.calibration = fit_calibration(evidence, is_right)
    wrong = ([each.highest_similarity(model, right=False) for each in found] for found in claims)
    limits = [np.quantile(each, 1 - FALSE_ALARMS) for each in wrong]
    print("The least similarity that each search for missing fact-checks would allow:", np.round(limits, 3))
    model.same_claim_from = round(float(max(limits)), 3)
    COEFFICIENTS.write_text(model.model_dump_json(indent=1) + "\n")
    for task, found in zip(tasks, whole, strict=True):
        report(task.name, model, found[:600])
        report_altered(model, task, found[:600])


def share_marked(model, found, right):
    return np.mean([each.highest_similarity(model, right) >= model.same_claim_from for each in found])


def report(title, model, found):
    own = [each for each in found if each.is_right.any() or "index of" not in title]
    without = [each.without_its_own() for each in found]
    right, wrong = (share_marked(model, own, side) for side in (True, False))
    print(
        f"{title}: same_claim finds {right:.1%} of {len(own)};",
        f"{right / max(right + wrong, 1e-9):.1%} of its marks are",
        f"the post's own. Without the post's own, it marks another for {share_marked(model, without, False):.1%}",
        flush=True,
    )


_PLACES = ["Ruritania", "Valdoria", "Ulmport", "Genovia"]
_VERBS = {"eng": r"\b(is|are|was|were|will|has|have|can)\b(?! not)", "por": r"\b(?=(?:é|foi|está|vai|são) )"}
_VERBS |= {"spa": r"\b(?=(?:es|fue|está|son) )", "deu": r"\b(ist|sind|wird|hat)\b", "fra": r"\b(est|sont|ont)\b"}
_DENIALS = {"eng": r"\1 not", "por": "não ", "spa": "no ", "deu": r"\1 nicht", "fra": r"\1 pas"}


def altered(query, claim):
    """Yield a post with another number, with another name, and denied, as far as it has each from its claim."""
    rng, text = random.Random(claim), query.text
    if numbers := [each for each in re.findall(r"\b\d+\b", claim) if re.search(rf"\b{each}\b", text)]:
        yield "number", re.sub(rf"\b{numbers[0]}\b", str(int(numbers[0]) + rng.randint(3, 9)), text)
    places = re.findall(r"\b(?:in|em|en|à|di|w|no|na) ((?:[A-Z]\w{3,} ?)+)", claim)
    if places := [each.strip() for each in places if each.strip() in text]:
        yield "place", text.replace(places[0], rng.choice(_PLACES))
    if (
        query.language in _VERBS
        and (verb := re.search(_VERBS[query.language] + r" ?\w+ \w+", claim))
        and verb[0] in text
    ):
        yield (
            "negation",
            text.replace(verb[0], re.sub(_VERBS[query.language], _DENIALS[query.language], verb[0], count=1)),
        )


def report_altered(model, task, found):
    marked = (each for each in found if each.highest_similarity(model, right=True) >= model.same_claim_from)
    changes = [
        (kind, replace(each.query, text=text))
        for each in marked
        for kind, text in altered(each.query, each.checks[each.is_right.argmax()].claim)
    ]
    again = task.search(task.checks, [query for _, query in changes])
    for kind in ("number", "place", "negation"):
        if own := [each for each, (name, _) in zip(again, changes, strict=True) if name == kind]:
            print(
                f"  With its {kind} altered, {share_marked(model, own, True):.0%} of {len(own)} posts keep same_claim"
            )


def by_tfidf(task):
    """Character TF-IDF, as a careful user would write it."""
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True, dtype=np.float32)
    checks = vectorizer.fit_transform(f"{each.claim} {each.title} {each.summary}" for each in task.checks)
    cosines = (vectorizer.transform(post.text for post in task.posts) @ checks.T).toarray()
    best = np.array([each.id for each in task.checks])[np.argsort(-cosines)[:, :5]]
    pairs = zip(best, task.posts, strict=True)
    return np.array([precision_at_five(np.isin(ids, list(post.right)), len(post.right)) for ids, post in pairs])


def measure(data, encoder, folder):
    model = Coefficients.model_validate_json(COEFFICIENTS.read_bytes())
    for task in (Task(data, "checkthat2022", encoder, ["devtest"]), Task(data, "checkthat2025", encoder, ["test"])):
        found, baseline = task.search(task.checks, task.posts), by_tfidf(task)
        print(f"{task.name}: MAP@5 {mean_average_precision(model, found):.3f}, and TF-IDF {baseline.mean():.3f}")
        for language in sorted({post.language for post in task.posts}):
            rows = [at for at, post in enumerate(task.posts) if post.language == language]
            ours = mean_average_precision(model, [found[at] for at in rows])
            print(f"  {language}, {len(rows)} posts: {ours:.3f} against {baseline[rows].mean():.3f}")
        report("  all", model, found)
        for size in (400, 50):
            report(f"  an index of {size}", model, task.in_small_indexes(size, task.posts[:480]))
        for size in (50, 400, None):
            claims = task.other_half(size)
            print(
                f"  Other claims, in an index of {size or 'half'}: {share_marked(model, claims, False):.1%} are marked"
            )
        print(f"  The same within each language: {share_marked(model, task.in_each_language(), False):.1%}")
        marked = [each for each in claims if share_marked(model, [each], False)]
        pairs = [{"claim": a.query.text, "marked": a.checks[model.rank(a.candidates)[0]].claim} for a in marked]
        write_table(folder / f"{task.name}-false-alarms.csv", pairs)
        report_altered(model, task, found)


def text_encoder(folder):
    """Give an index's encoder, which remembers its vectors between runs."""
    build_index([write_table(folder / "one.csv", [{"claim": "A claim"}])], folder / "index")
    return open_index(folder / "index").load(["text"], "cpu", "auto", DiskCache()).by_name["text"]


if __name__ == "__main__":
    data, folder = (Path(each).resolve() for each in sys.argv[1:3])
    fit(data, text_encoder(folder)) if sys.argv[3] == "fit" else measure(data, text_encoder(folder), folder)
