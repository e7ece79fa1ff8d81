"""What a server tells Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.seconds = Histogram("eanbs_request_seconds", "Scoring requests.", ["code"], registry=registry)
        self.posts = Counter("eanbs_posts", "Scored posts.", ["model", "status", "verdict"], registry=registry)
        self.batch = Histogram(
            "eanbs_batch_posts", "Posts in a batch.", buckets=(1, 2, 4, 8, 16, 32, 64), registry=registry
        )
        self.queued = Gauge("eanbs_queued_posts", "Posts that wait for a batch.", registry=registry)
        self.stale = Gauge("eanbs_model_stale", "1 while the current release fails to load.", registry=registry)
