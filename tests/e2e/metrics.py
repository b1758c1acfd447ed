"""Reading a Prometheus scrape."""

import re


def by_label(scrape: str, metric: str, label: str) -> dict[str, float]:
    """A metric's samples, summed for each value of one label."""
    totals: dict[str, float] = {}
    for labels, value in re.findall(rf"^{re.escape(metric)}\{{(.*)\}} (\S+)", scrape, re.MULTILINE):
        key = dict(re.findall(r'(\w+)="([^"]*)"', labels))[label]
        totals[key] = totals.get(key, 0) + float(value)
    return totals
