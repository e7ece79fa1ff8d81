"""Say in a fact-checker's words why a claim is where it is, and how the model has done."""

import json
import sqlite3
import string
from collections.abc import Iterable

import numpy as np

from eanbs.desk.work.progress import State

_NOTABLE_CORRECTION = 0.4
_UNRELATED_BELOW = 0.05
"""A post's own picture has an agreement near 0.14, and another's near 0.06."""


def introduce(claim: sqlite3.Row, item: sqlite3.Row, state: State, correction: float) -> dict[str, object]:
    """Give a card its heading, the tone of that, and its reasons."""
    if state == "confirm":
        reason = "The first post is marked. Check that each new one says the same; what differs is highlighted."
        return {"heading": "New copies of a checked claim", "tone": "", "reasons": [reason]}
    reasons = _reasons(claim, item, correction)
    if item["older"] is None:
        return {"heading": _heading(item), "tone": item["verdict"] or "", "reasons": reasons}
    heading = f"{'An older' if item['older'] else 'A known'} picture under a new caption"
    when = f"is older than the post: on {item['older']} it had" if item["older"] else "has been seen before with"
    reason = f"The picture {when} another caption. The model cannot tell that, so the card has moved up."
    return {"heading": heading, "tone": "unsure", "reasons": [reason, *reasons]}


def _heading(item: sqlite3.Row) -> str:
    if item["p_fake"] is None:
        return "Not scored"
    if item["familiar"] == 0:
        return "New to the model"
    return {"fake": "Likely fake", "real": "Likely real", "review": "The model gives no verdict"}[item["verdict"]]


def _reasons(claim: sqlite3.Row, item: sqlite3.Row, correction: float) -> list[str]:
    sentences = []
    if item["p_fake"] is not None and item["familiar"] == 0:
        score = f"{item['p_fake']:.2f}"
        sentences.append(f"It is unlike the posts that the model learnt from, so its score of {score} is only a guess.")
    elif item["p_fake"] is not None:
        sentences.append(f"The model gives it a score of {item['p_fake']:.2f}, where 1 would be surely fake.")
    if item["picture_ignored"]:
        sentences.append("The model goes by the words alone, and has not looked at what the picture shows.")
    words = [word.strip(string.punctuation) or word for word in json.loads(claim["why"] or "[]")]
    if words and item["verdict"] != "real":
        sentences.append(f"These words raised the score: {', '.join(f'“{word[:40]}”' for word in words)}.")
    if abs(correction) >= _NOTABLE_CORRECTION:
        moved, label = ("up", "fake") if correction > 0 else ("down", "real")
        sentences.append(f"It has moved {moved}, since it is like posts that your team has marked {label}.")
    if claim["posts"] > 1:
        sentences.append(f"It has been posted {claim['posts']:,} times.")
    if claim["reach"]:
        sentences.append(f"It has {claim['reach']:,.0f} shares or views.")
    if item["agreement"] is not None and item["agreement"] < _UNRELATED_BELOW:
        sentences.append("The picture seems to have little to do with the text.")
    return sentences


def track_record(worked: Iterable[sqlite3.Row]) -> list[str]:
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
