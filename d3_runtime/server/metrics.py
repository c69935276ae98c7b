"""What `/metrics` shows."""

import prometheus_client as prometheus

SECONDS = [0.01 * 2**power for power in range(15)]
BATCH_SIZES = [2**power for power in range(9)]


class Metrics:
    def __init__(self) -> None:
        registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self.registry = registry
        self.requests = prometheus.Counter("eojev_requests", "Requests, by status", ["status"], registry=registry)
        self.questions = prometheus.Counter("eojev_questions", "Questions answered", registry=registry)
        self.seconds = prometheus.Histogram(
            "eojev_request_seconds", "Time to answer", buckets=SECONDS, registry=registry
        )
        self.batches = prometheus.Histogram(
            "eojev_batch_requests", "Requests in a batch", buckets=BATCH_SIZES, registry=registry
        )
        self.queued = prometheus.Gauge("eojev_queued", "Requests in progress", registry=registry)
        self.arriving_bytes = prometheus.Gauge("eojev_arriving_bytes", "Bytes of unfinished uploads", registry=registry)
        self.pixels = prometheus.Gauge("eojev_pixels", "Pixels being decoded or answered", registry=registry)
