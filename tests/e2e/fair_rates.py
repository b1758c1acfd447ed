"""The flow-level model of the planners' benchmarks."""

from collections import Counter
from collections.abc import Hashable, Sequence


def fair_rates(flows: Sequence[Sequence[Hashable]], capacities: dict[Hashable, float]
               ) -> list[float]:
    """Max-min fairness. Each flow is the links that it crosses, each as often as it does."""
    left = dict(capacities)
    rates = [0.0] * len(flows)
    rising = set(range(len(flows)))
    while rising:
        users = Counter(link for it in rising for link in flows[it])
        step = min(left[link] / count for link, count in users.items())
        for link, count in users.items():
            left[link] -= step * count
        for it in rising:
            rates[it] += step
        rising = {it for it in rising if all(left[link] > 1e-9 for link in flows[it])}
    return rates
