"""Fit and measure the matching of fact-checks, on CheckThat! 2022 and 2025."""

import random
import re
from dataclasses import dataclass, replace
from itertools import chain, compress, product

import numpy as np
import polars as pl
from scipy import optimize, special
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.common import Data, Folder, run_study
from eanbs.fact_checks import entailment
from eanbs.fact_checks.fact_check import FactCheck
from eanbs.fact_checks.index import encoded_texts, open_index
from eanbs.fact_checks.ngrams import readable
from eanbs.fact_checks.ranking import COEFFICIENTS, COLUMNS, EVIDENCE, Coefficients, columns_of
from eanbs.fact_checks.reading import read_fact_checks
from eanbs.fact_checks.search import Candidates, Search
from eanbs.fact_checks.store import Store
from eanbs.post import batched
from eanbs.storage.cache import DiskCache
from eanbs_export.index import build_index
from tests.helpers import write_table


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


def index_in(folder):
    """Make an index of one fact-check, for the sake of its encoders."""
    build_index([write_table(folder / "one.csv", [{"claim": "A claim"}])], folder / "index")
    return open_index(folder / "index")


def cached_encoder(index, name):
    """Load an encoder that remembers its outputs between runs."""
    return index.load([name], "cpu", "auto", DiskCache())[name]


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


def fit(data: Data, folder: Folder):
    """Rewrite eanbs/fact_checks/coefficients.json, from the parts `train` and `dev`."""
    encoder = cached_encoder(index_in(folder), "text")
    tasks = [Task(data, "checkthat2022", encoder, ["train", "dev"], claims_only) for claims_only in (False, True)]
    tasks.append(Task(data, "checkthat2025", encoder, ["train"]))
    whole = [task.search(task.checks, task.posts[:2400]) for task in tasks]
    model = Coefficients(weights=fit_weights(list(chain(*whole))), calibration={}, usual_rival=0)
    for task, found in zip(tasks, whole, strict=True):
        print(f"{task.name}: MAP@5 {mean_average_precision(model, found):.3f}")

    # In a feed most posts have no fact-check, so each post counts a second time without its own.
    orphans = [[each.without_its_own() for each in found] for found in whole]
    claims = [task.other_half() for task in tasks] + [tasks[-1].in_each_language()]
    small = [task.in_small_indexes(size, task.posts[:320]) for task in tasks for size in (50, 400)]
    model.usual_rival = round(np.median([model.rival(each.candidates) for found in whole for each in found]), 3)
    examples = [(each, model.rank(each.candidates)) for found in whole + orphans + claims + small for each in found]
    evidence = np.concatenate([model.evidence(each.candidates)[best] for each, best in examples])
    is_right = np.concatenate([each.is_right[best] for each, best in examples])
    model.calibration = fit_calibration(evidence, is_right)
    COEFFICIENTS.write_text(model.model_dump_json(indent=1) + "\n")


class Judge:
    """Confirms matches as `Matcher` does, and remembers the model's answers between runs."""

    def __init__(self, index):
        self.model = Coefficients.model_validate_json(COEFFICIENTS.read_bytes())
        self.confirmer = entailment.Confirmer(index)
        self.confirmer._encoder = cached_encoder(index, "entailment")

    def confirmed(self, found):
        """Tell for each post whether a right match gets `same_claim`, and whether a wrong one does."""
        matches, owners = [], []
        for number, each in enumerate(found):
            similarities = self.model.similarities(each.candidates)
            for row in self.model.rank(each.candidates):
                matches.append((each.query.text, each.checks[row], similarities[row]))
                owners.append((number, int(not each.is_right[row])))
        marks = np.zeros((len(found), 2), bool)
        for owner, relation in zip(owners, self.confirmer.relations(matches), strict=True):
            marks[owner] |= relation == "same"
        return marks

    def report(self, title, found):
        right, wrong = self.confirmed(found).sum(0)
        known = sum(each.is_right.any() for each in found) if "index of" in title else len(found)
        precision = right / max(right + wrong, 1)
        print(f"{title}: same_claim finds {right / known:.1%} of {known}, and is right {precision:.1%}")

    def report_kinds(self, found):
        kinds, marks = np.array([each.query.language for each in found]), self.confirmed(found).any(1)
        print(
            "mide22:", ", ".join(f"{a} {marks[kinds == a].mean():.1%} of {sum(kinds == a)}" for a in np.unique(kinds))
        )


def in_mide22(data, task, parity):
    """Search mide22's claims for 600 posts of its odd or its even events. A query's `language` is the post's kind."""
    posts = pl.read_csv(data / "mide22/posts.csv").sample(fraction=1, shuffle=True, seed=0)
    posts = posts.filter(pl.col("event").str.slice(2).cast(int) % 2 == parity).head(600)["text", "event", "kind"]
    queries = [Query(readable(text), frozenset([event]), kind) for text, event, kind in posts.rows() if readable(text)]
    return task.search(read_fact_checks(data / "mide22/fact_checks.csv"), queries)


def thresholds(data: Data, folder: Folder):
    """What other thresholds of same_claim find, in the parts `train` and `dev` and the odd events of mide22."""
    index = index_in(folder)
    encoder, judge = cached_encoder(index, "text"), Judge(index)
    tasks = [Task(data, "checkthat2022", encoder, ["train", "dev"]), Task(data, "checkthat2025", encoder, ["train"])]
    found, on_the_subject = [task.search(task.checks, task.posts[:400]) for task in tasks], in_mide22(data, tasks[0], 1)
    for entailment.MIN_SIMILARITY, entailment.MIN_ENTAILMENT in product((0.3, 0.4, 0.5), (0.005, 0.05, 0.2)):
        print(f"From a similarity of {entailment.MIN_SIMILARITY} and an entailment of {entailment.MIN_ENTAILMENT}")
        for task, own in zip(tasks, found, strict=True):
            judge.report(task.name, own)
        judge.report_kinds(on_the_subject)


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
    verb = _VERBS.get(query.language)
    if verb and (phrase := re.search(verb + r" ?\w+ \w+", claim)) and phrase[0] in text:
        denied = re.sub(verb, _DENIALS[query.language], phrase[0], count=1)
        yield "negation", text.replace(phrase[0], denied)


def report_altered(judge, task, found):
    marked = compress(found, judge.confirmed(found)[:, 0])
    changes = [
        (kind, replace(each.query, text=text))
        for each in marked
        for kind, text in altered(each.query, each.checks[each.is_right.argmax()].claim)
    ]
    again = task.search(task.checks, [query for _, query in changes])
    for kind in ("number", "place", "negation"):
        if own := [each for each, (name, _) in zip(again, changes, strict=True) if name == kind]:
            print(f"  With another {kind}, {judge.confirmed(own)[:, 0].mean():.0%} of {len(own)} posts keep same_claim")


def by_tfidf(task):
    """Character TF-IDF, as a careful user would write it."""
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True, dtype=np.float32)
    checks = vectorizer.fit_transform(f"{each.claim} {each.title} {each.summary}" for each in task.checks)
    cosines = (vectorizer.transform(post.text for post in task.posts) @ checks.T).toarray()
    best = np.array([each.id for each in task.checks])[np.argsort(-cosines)[:, :5]]
    pairs = zip(best, task.posts, strict=True)
    return np.array([precision_at_five(np.isin(ids, list(post.right)), len(post.right)) for ids, post in pairs])


def measure(data: Data, folder: Folder):
    """MAP@5 beside TF-IDF's, and the recall and precision of same_claim, on posts that the other studies never see."""
    index = index_in(folder)
    encoder, judge = cached_encoder(index, "text"), Judge(index)
    model = judge.model
    for task in (Task(data, "checkthat2022", encoder, ["devtest"]), Task(data, "checkthat2025", encoder, ["test"])):
        found, baseline = task.search(task.checks, task.posts), by_tfidf(task)
        print(f"{task.name}: MAP@5 {mean_average_precision(model, found):.3f}, and TF-IDF {baseline.mean():.3f}")
        for language in sorted({post.language for post in task.posts}):
            rows = [at for at, post in enumerate(task.posts) if post.language == language]
            ours = mean_average_precision(model, [found[at] for at in rows])
            print(f"  {language}, {len(rows)} posts: {ours:.3f} against {baseline[rows].mean():.3f}")
        judge.report("  all", found)
        judge.report("  an index of 50", task.in_small_indexes(50, task.posts[:480]))
        print(f"  Other claims get same_claim: {judge.confirmed(task.other_half())[:, 1].mean():.1%}")
        report_altered(judge, task, found)
    judge.report_kinds(in_mide22(data, task, 0))


if __name__ == "__main__":
    run_study(__doc__, fit, thresholds, measure)
