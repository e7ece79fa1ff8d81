"""Rerank the top open claims with the ridge regression that is fitted on the marks."""

import json
import sqlite3
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from eanbs.desk import ranker
from eanbs.desk.ranker import SIGNALS, spread_bonus
from eanbs.desk.storage.search import stills_of
from eanbs.preprocessing.ocr.picture_words import with_words
from eanbs.preprocessing.text.cleaning import clean

_NEWEST_DAY, _OTHER_DAYS, _IN_ALL = 4000, 1000, 10_000
"""How many claims are reranked, unless the budgets need more."""

_DAY = f"SELECT id, posts, reach, {', '.join(SIGNALS)} FROM claims WHERE day = ?"
_CLAIM = """
SELECT claims.*, substr(text, 1, 1000) AS text, words, files FROM claims JOIN items USING (id) WHERE id = ?
"""


@dataclass(frozen=True)
class RankBreakdown:
    """The breakdown of a claim's rank."""

    lifts: dict[str, float]
    """Contributions in standard deviations: of each signal, of similarity to marked claims (`marks`), of `spread`."""
    score_quantile: float
    trusts_score: bool


class Ranking:
    def __init__(self, db: sqlite3.Connection, closed: Collection[int]) -> None:
        """Load the latest days' top claims, except the `closed` ones. This may take a second or two."""
        days = db.execute("SELECT * FROM days ORDER BY day DESC").fetchall()
        self.budgets: dict[str, int] = {row["day"]: row["budget"] for row in days}
        (self.cards,) = db.execute("SELECT count(DISTINCT card) FROM claims").fetchone()
        query = "SELECT text_encoder, length(vector) / 2 FROM claims ORDER BY id DESC LIMIT 1"
        self._text_encoder: str | None
        self._text_encoder, text_width = db.execute(query).fetchone() or (None, 1)
        self._widths = text_width, (db.execute("SELECT length(embedding) / 2 FROM stills").fetchone() or [1])[0]

        ids, normal_scores = self._candidates(db, closed)
        rows = [row for id in ids for row in db.execute(_CLAIM, [id]).fetchall()]  # One may have just been forgotten.
        claims = self._describe(db, rows)
        self._rows = [(row["id"], row["card"], row["day"]) for row in rows]
        self._ranker = ranker.RidgeRanker(claims, normal_scores)
        self._features = self._ranker.features(claims)
        self._bonuses = np.array([spread_bonus(row["posts"], row["reach"]) for row in rows])
        self._day_ranks = np.unique([row["day"] for row in rows], return_inverse=True)[1]
        self._marked: dict[int, ranker.Matrix] = {}
        self.learn(db, {})

    def _candidates(self, db: sqlite3.Connection, closed: Collection[int]) -> tuple[list[int], ranker.NormalScores]:
        """Select each day's candidates by their strongest signal, since the fit may come to favour any one signal."""
        days: list[tuple[np.ndarray, int]] = []
        for day, budget in self.budgets.items():
            if sum(min(len(table), count) for table, count in days) < _IN_ALL:
                table = np.array(list(map(tuple, db.execute(_DAY, [day]))), float).reshape(-1, 3 + len(SIGNALS))
                days.append((table, max(_OTHER_DAYS if days else _NEWEST_DAY, 2 * budget)))
        normal_scores = ranker.NormalScores(
            np.vstack([np.empty((0, len(SIGNALS))), *(table[:, 3:] for table, _ in days)])
        )
        ids = []
        for table, count in days:
            table = table[~np.isin(table[:, 0], list(closed))]
            scores = normal_scores(table[:, 3:])
            order = np.lexsort((-scores.sum(1), -scores.max(1) - spread_bonus(table[:, 1], table[:, 2])))
            ids += table[order[:count], 0].astype(int).tolist()
        return ids, normal_scores

    def learn(self, db: sqlite3.Connection, is_fake: Mapping[int, bool]) -> None:
        """Refit on the latest marked claims, and rerank."""
        self._marked = {id: self._marked[id] if id in self._marked else self._read(db, id)[1] for id in is_fake}
        marked = np.array(list(self._marked.values()), np.float32).reshape(len(is_fake), self._features.shape[1])
        self._weights = self._ranker.fit(marked, np.array(list(is_fake.values())))
        predictions = self._features @ self._weights
        self._deviation = max(float(predictions.std()) if len(predictions) else 0, 0.01)
        order = np.lexsort((-predictions / self._deviation - self._bonuses, -self._day_ranks))
        self.order: list[tuple[int, int, str]] = [self._rows[at] for at in order]
        """Each claim with its card and its day. The newest day comes first."""

    def standing(self, db: sqlite3.Connection, claim: int) -> RankBreakdown:
        row, features = self._read(db, claim)
        parts = features * self._weights / self._deviation
        lifts = dict(zip(SIGNALS, parts.tolist(), strict=False))
        lifts |= {"marks": float(parts[len(SIGNALS) :].sum()), "spread": spread_bonus(row["posts"], row["reach"])}
        quantiles = self._ranker.normal_scores.quantiles(np.array([[row[name] for name in SIGNALS]], float))
        return RankBreakdown(lifts, float(quantiles[0, 0]), bool(self._weights[0] >= 0))

    def _read(self, db: sqlite3.Connection, claim: int) -> tuple[sqlite3.Row, ranker.Matrix]:
        row = db.execute(_CLAIM, [claim]).fetchone()
        return row, self._ranker.features(self._describe(db, [row]))[0]

    def _describe(self, db: sqlite3.Connection, rows: Sequence[sqlite3.Row]) -> ranker.ClaimInputs:
        texts, pictures = (np.zeros((len(rows), width), np.float32) for width in self._widths)
        for text, picture, row in zip(texts, pictures, rows, strict=True):
            # Embeddings from another encoder or layer are not comparable, so they stay zero.
            if (row["text_encoder"], len(row["vector"]) // 2) == (self._text_encoder, len(text)):
                text[:] = np.frombuffer(row["vector"], np.float16)
            if files := json.loads(row["files"]):
                embedding = np.frombuffer(stills_of(db, files[0])[0]["embedding"], np.float16)
                picture[:] = embedding[: len(picture)]  # The width is 1 if the desk had no picture at load.
        signals = np.array([[row[name] for name in SIGNALS] for row in rows], float).reshape(-1, len(SIGNALS))
        cleaned = [clean(with_words(row["text"], row["words"])) for row in rows]
        return ranker.ClaimInputs(signals, cleaned, texts, pictures)
