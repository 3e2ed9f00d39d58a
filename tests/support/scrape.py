"""Reads a server's Prometheus metrics."""

import urllib.request

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample


class Scrape:
    """The metrics at one moment."""

    def __init__(self, url: str) -> None:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(url, timeout=30) as response:
            self.text: str = response.read().decode()
        families = text_string_to_metric_families(self.text)
        self.samples = [sample for family in families for sample in family.samples]

    def select(self, name: str, **labels: str) -> list[Sample]:
        return [
            sample
            for sample in self.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]

    def total(self, name: str, **labels: str) -> float:
        """The sum of the series with these labels. A missing series is an error, not zero."""
        samples = self.select(name, **labels)
        if not samples:
            raise KeyError(f"there is no series {name} with the labels {labels}")
        return sum(sample.value for sample in samples)
