"""Queries that keep to the fabric that is chosen."""

FABRIC = 'fabric="$fabric"'
LINK_LABELS = "link, switch, port, far_switch, far_port, host"


def metric(name: str, *matchers: str) -> str:
    return f"fabricscope_{name}{{{', '.join([FABRIC, *matchers])}}}"


def by(labels: str, query: str) -> str:
    """One series for each value of the labels, whichever instance gave it."""
    return f"max by ({labels}) ({query})" if labels else f"max({query})"


def one(name: str, *matchers: str) -> str:
    return by("", metric(name, *matchers))


def rate(count: str, *matchers: str) -> str:
    return f"rate({metric(count + '_total', *matchers)}[$__rate_interval])"


def while_current(query: str) -> str:
    """With no current evidence, a count of no incidents would read as a healthy fabric."""
    return f"{query} and on () {one('analyzer_evidence_current')} == 1"


def at_switch(name: str) -> str:
    """The series that have the chosen ports at either end."""
    return " or ".join(metric(name, f'{end}switch="$switch"', f'{end}port=~"$port"')
                       for end in ("", "far_"))


def relabel(query: str, label: str, source: str) -> str:
    return f'label_replace({query}, "{label}", "$1", "{source}", "(.+)")'
