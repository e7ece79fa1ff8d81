"""Explain a claim's rank, and the model's track record, in a fact-checker's words."""

import json
import sqlite3
import string
from collections.abc import Iterable

import numpy as np

from eanbs.desk.work.progress import State
from eanbs.desk.work.ranking import RankBreakdown

_NOTABLE = 0.4
"""A reason is named if it moves a claim by this many standard deviations."""
_UNRELATED_BELOW = 0.05
"""Text-picture agreement is near 0.14 for a post's own picture, and near 0.06 for another post's."""
_TONES = {"Likely fake": "fake", "Likely real": "real"}


def introduce(claim: sqlite3.Row, item: sqlite3.Row, state: State, standing: RankBreakdown) -> dict[str, object]:
    """Return a card's heading, the heading's tone, and the reasons for its rank."""
    if state == "confirm":
        reason = "The first post is marked. Check that each new one says the same; what differs is highlighted."
        return {"heading": "New copies of a checked claim", "tone": "", "reasons": [reason]}
    reasons = _reasons(claim, item, standing)
    if item["older"] is None:
        return {"heading": (heading := _heading(item, standing)), "tone": _TONES.get(heading, ""), "reasons": reasons}
    heading = f"{'An older' if item['older'] else 'A known'} picture under a new caption"
    when = f"is older than the post: on {item['older']} it had" if item["older"] else "has been seen before with"
    reason = f"The picture {when} another caption. The model cannot tell that."
    return {"heading": heading, "tone": "unsure", "reasons": [reason, *reasons]}


def _heading(item: sqlite3.Row, standing: RankBreakdown) -> str:
    """Name the largest contribution to a claim's rank. A low score that a negative weight lifts is not named."""
    matches = json.loads(item["matches"] or "[]")
    headings = {"marks": "Like posts that your team marked fake", "spread": "Spreading widely"}
    if standing.score_quantile > 0.5:
        headings["score"] = "Likely fake" if item["verdict"] == "fake" else "Ranked high by the model"
    if matches:
        headings["match"] = "Matches a fact-check" if matches[0]["same_claim"] else "May be related to a fact-check"
    if standing.lifts[strongest := max(headings, key=standing.lifts.__getitem__)] >= _NOTABLE:
        return headings[strongest]
    if matches and matches[0]["same_claim"]:
        return headings["match"]
    return {"fake": "Likely fake", "real": "Likely real"}.get(item["verdict"], "No strong sign of a fake")


def _reasons(claim: sqlite3.Row, item: sqlite3.Row, standing: RankBreakdown) -> list[str]:
    sentences = []
    if claim["score"] is not None:
        sentences.append(f"The model ranks it above {min(standing.score_quantile, 0.99):.0%} of the latest claims.")
        if not standing.trusts_score:
            sentences.append("Your marks show that its scores do not help on this desk.")
        elif item["familiar"] == 0:
            sentences.append("That is only a guess, since it is unlike the posts that the model learnt from.")
    if item["picture_ignored"]:
        sentences.append("The model goes by the words alone, and has not looked at what the picture shows.")
    words = [word.strip(string.punctuation) or word for word in json.loads(claim["why"] or "[]")]
    if words and item["verdict"] != "real":
        sentences.append(f"These words raised the score: {', '.join(f'“{word[:40]}”' for word in words)}.")
    if abs(standing.lifts["marks"]) >= _NOTABLE:
        moved, label = ("up", "fake") if standing.lifts["marks"] > 0 else ("down", "real")
        sentences.append(f"It has moved {moved}, since it is like posts that your team has marked {label}.")
    if claim["posts"] > 1:
        sentences.append(f"It has been posted {claim['posts']:,} times.")
    if claim["reach"]:
        sentences.append(f"It has {claim['reach']:,.0f} shares or views.")
    if item["agreement"] is not None and item["agreement"] < _UNRELATED_BELOW:
        sentences.append("The picture seems to have little to do with the text.")
    return sentences


def track_record(worked: Iterable[sqlite3.Row]) -> list[str]:
    """Describe in sentences how the model's verdicts and scores compare with the marks."""
    marked = [claim for claim in worked if claim["label"] in ("fake", "real") and claim["p_fake"] is not None]
    sentences = []
    for verdict in ("fake", "real"):
        if called := [claim["label"] == verdict for claim in marked if claim["verdict"] == verdict]:
            sentences.append(
                f"Of {len(called):,} that it called likely {verdict}, you marked {sum(called):,} {verdict}."
            )
    if undecided := [claim["label"] == "fake" for claim in marked if claim["verdict"] == "review"]:
        sentences.append(f"Of {len(undecided):,} that it left open, you marked {sum(undecided):,} fake.")
    fake, real = (
        np.sort([claim["p_fake"] or 0 for claim in marked if claim["label"] == each]) for each in ("fake", "real")
    )
    if min(len(fake), len(real)) >= 5:
        below = (np.searchsorted(real, fake, "left") + np.searchsorted(real, fake, "right")) / 2
        sentences.append(
            f"It scored a fake above a real one {below.mean() / len(real):.0%} of the time. Chance is 50%."
        )
    return sentences or ["No scored claim has been marked fake or real yet."]
