"""The open claims that are near enough to the top to be dealt, in the order that the marks give them."""

import json
import sqlite3
from collections.abc import Container, Mapping, Sequence
from itertools import islice

import numpy as np

from eanbs.desk import learning
from eanbs.preprocessing.picture_words import with_words
from eanbs.preprocessing.text import clean

_NEWEST_DAY, _OTHER_DAYS, _IN_ALL = 4000, 1000, 10_000
"""This many claims are ranked again, or more if the budgets need them."""

_CLAIM = """
SELECT claims.*, substr(text, 1, 1000) AS text, words, files FROM claims JOIN items USING (id) WHERE id = ?
"""
_PICTURE = "SELECT embedding FROM stills WHERE file = ? ORDER BY number"


class Ranking:
    def __init__(self, db: sqlite3.Connection, closed: Container[int]) -> None:
        """Load the top claims of the latest days, but for those that are `closed`. This may take a second or two."""
        days = db.execute("SELECT * FROM days ORDER BY day DESC").fetchall()
        self.budgets: dict[str, int] = {row["day"]: row["budget"] for row in days}
        self._text_encoder = days[0]["text_encoder"] if days else None
        self._widths = [
            (db.execute(query, values).fetchone() or [2])[0] // 2
            for query, values in (
                ("SELECT length(vector) FROM claims WHERE text_encoder = ? ORDER BY id DESC", [self._text_encoder]),
                ("SELECT length(embedding) FROM stills", []),
            )
        ]
        ids: list[int] = []
        for day, budget in self.budgets.items():
            if len(ids) < _IN_ALL:
                ranked = db.execute("SELECT id FROM claims WHERE day = ? ORDER BY priority DESC", [day])
                count = max(_OTHER_DAYS if ids else _NEWEST_DAY, 2 * budget)
                ids += islice((id for (id,) in ranked if id not in closed), count)
                ranked.close()
        self._rows = [db.execute(_CLAIM, [id]).fetchone() for id in ids]
        claims = self._describe(db, self._rows)
        self._space = learning.Space(claims)
        self._features = self._space.features(claims)
        self._priors, self._posts, self._reach = (
            np.array([row[name] for row in self._rows], float) for name in ("prior", "posts", "reach")
        )
        self._day_ranks = np.unique([row["day"] for row in self._rows], return_inverse=True)[1]
        self._marked: dict[int, tuple[learning.Vectors, float]] = {}
        self.learn(db, {})

    def learn(self, db: sqlite3.Connection, is_fake: Mapping[int, bool]) -> None:
        """Rank the claims again, given the latest marked ones."""
        ids = list(is_fake)
        self._marked = {id: self._marked.get(id) or self._features_and_prior(db, id) for id in ids}
        features = np.array([each for each, _ in self._marked.values()]).reshape(len(ids), self._features.shape[1])
        priors = np.array([prior for _, prior in self._marked.values()])
        weights = learning.fit_correction(features, np.array([is_fake[id] for id in ids], float), priors)
        corrections = self._features @ weights
        p_fake = learning.corrected(self._priors, corrections)
        order = np.lexsort((-learning.priority(p_fake, self._posts, self._reach), -self._day_ranks))
        self.order: list[sqlite3.Row] = [self._rows[at] for at in order]
        """The newest day comes first."""
        self.corrections = dict(zip((row["id"] for row in self._rows), corrections.tolist(), strict=True))
        """How far the marks have moved each claim, in log odds."""

    def _features_and_prior(self, db: sqlite3.Connection, claim: int) -> tuple[learning.Vectors, float]:
        row = db.execute(_CLAIM, [claim]).fetchone()
        return self._space.features(self._describe(db, [row]))[0], row["prior"]

    def _describe(self, db: sqlite3.Connection, rows: Sequence[sqlite3.Row]) -> learning.Claims:
        texts, pictures = (np.zeros((len(rows), width), np.float32) for width in self._widths)
        for at, row in enumerate(rows):
            if row["text_encoder"] == self._text_encoder:  # Another encoder's vectors cannot be compared with these.
                texts[at] = np.frombuffer(row["vector"], np.float16)
            if files := json.loads(row["files"]):
                pictures[at] = np.frombuffer(db.execute(_PICTURE, files[:1]).fetchone()[0], np.float16)
        return learning.Claims([clean(with_words(row["text"], row["words"])) for row in rows], texts, pictures)
