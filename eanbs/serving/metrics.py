"""The server's Prometheus metrics."""

from collections import deque
from statistics import fmean

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from eanbs.scoring.detector import Score

_SCORES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_RECENT_POSTS = 1000


class ServerMetrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.seconds = Histogram("eanbs_request_seconds", "Scoring requests.", ["code"], registry=registry)
        self.posts = Counter("eanbs_posts", "Scored posts.", ["model", "status", "verdict"], registry=registry)
        self.reasons = Counter(
            "eanbs_reviews", "Posts with the verdict review.", ["model", "reason"], registry=registry
        )
        self.p_fake = Histogram("eanbs_p_fake", "The posts' scores.", ["model"], buckets=_SCORES, registry=registry)
        self._recent: deque[Score] = deque(maxlen=_RECENT_POSTS)
        self.unfamiliar = Gauge("eanbs_unfamiliar_share", "Among the last 1,000 posts.", registry=registry)
        self.flagged = Gauge("eanbs_flagged_share", "Among the last 1,000 posts.", registry=registry)
        self.batch = Histogram(
            "eanbs_batch_posts", "Posts in a batch.", buckets=(1, 2, 4, 8, 16, 32, 64), registry=registry
        )
        self.queued = Gauge("eanbs_queued_posts", "Posts that wait for a batch.", registry=registry)
        self.stale = Gauge("eanbs_model_stale", "1 while the current release fails to load.", registry=registry)

    def observe(self, scores: list[Score]) -> None:
        self.batch.observe(len(scores))
        for each in scores:
            self.posts.labels(each.model, each.status, each.verdict).inc()
            if each.reason:
                self.reasons.labels(each.model, each.reason).inc()
            if each.p_fake is not None:
                self.p_fake.labels(each.model).observe(each.p_fake)
        self._recent += scores
        self.unfamiliar.set(fmean(each.familiar is False for each in self._recent))
        self.flagged.set(fmean(each.verdict == "fake" for each in self._recent))
