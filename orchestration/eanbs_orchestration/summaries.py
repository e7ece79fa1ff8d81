"""Format a stage's summary and a run's result as sentences."""

import json
import shlex
from collections.abc import Mapping

from eanbs.workspace import Summary, Workspace

_CONCLUSIONS = {
    "beats_tfidf": "It is significantly better than TF-IDF.",
    "level_with_tfidf": "It beats the majority class, and does not differ significantly from TF-IDF.",
    "below_tfidf": "It beats the majority class, but TF-IDF is better.",
    "only_ranks": "It ranks better than chance, but is no more accurate than the majority class.",
    "too_few": "The test posts are too few to tell whether it is useful.",
    "not_useful": "It is not useful: it does not rank clearly better than chance.",
}


def sentence(stage: str, summary: Summary) -> str:
    match stage:
        case "generate":
            return f"{summary['rows']:,} synthetic posts"
        case "ingest":
            return _counts({"rows": summary["rows"], "images": summary["images"]}) + _dropped(summary)
        case "quality":
            unusable = sum(summary["unusable_images"].values())
            return _counts({"posts": summary["kept"], "unusable images": unusable, "with words": summary["with_words"]})
        case "dedupe":
            return f"{summary['kept']:,} posts in {summary['groups']:,} groups" + _dropped(summary)
        case "split":
            return "{train:,} to train on, {val:,} to validate and {test:,} to test".format(
                **{name: summary["posts"].get(name, 0) for name in ("train", "val", "test")}
            )
        case "validate":
            return f"all {summary['checks']} checks passed"
        case "features":
            encoded = _counts({name: summary[name] for name in ("texts", "images")})
            return f"{encoded}, on {summary['device']} at {summary['precision']}"
        case "train":
            return _counts({"labelled posts": summary["posts"], "posts of the feed": summary["feed_posts"]})
        case "export":
            return f"a bundle of {summary['megabytes']:,} MB"
    if summary["auc"] is None:
        return f"no AUC, since its {summary['posts']:,} test posts lack a label"
    return f"AUC {summary['auc']:.3f} and accuracy {summary['accuracy']:.3f}, on {summary['posts']:,} test posts"


def result(workspace: Workspace, until: str | None) -> str:
    if until not in (None, "evaluate"):
        return f"Stopped after {until}.\nNext: eanbs run {shlex.quote(str(workspace.root))}"
    summary = json.loads(workspace.summary("evaluate").read_bytes())
    return (
        f"The model has {sentence('evaluate', summary)}. {_CONCLUSIONS[summary['conclusion']]}\n"
        f"Report: {workspace.report}\n"
        f"Next: eanbs score POSTS --model {shlex.quote(str(workspace.bundle))} --out scores.csv"
    )


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)


def _dropped(summary: Summary) -> str:
    return f"; dropped so far: {_counts(summary['dropped'])}" if summary["dropped"] else ""
