"""What a row of the table of routes holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

ANALYZER = ("analyzer",)
COLLECTOR = ("collector",)
AGENT = ("agent",)
SERVERS = (*ANALYZER, *COLLECTOR)
DAEMONS = (*SERVERS, *AGENT)


@dataclass(frozen=True)
class Parameter:
    """It is in the path if that has its name in braces, and otherwise in the query."""

    name: str
    description: str
    example: str | int | None = None
    default: str | int | None = None
    required: bool = False
    choices: Sequence[str] = ()
    within: tuple[int, int] | None = None  # makes it a whole number


@dataclass(frozen=True)
class Route:
    """The tests send each example to a lab, in the order of the table, and expect status 200."""

    request: str  # "GET /v1/status"
    name: str  # its operationId
    summary: str
    reply: str  # a message, or a media type
    parameters: Sequence[Parameter] = ()
    body: str = ""  # a message
    example: Mapping[str, object] = field(default_factory=dict)  # of the body
    # By status. Those for credentials and for what is not valid HTTP go without saying.
    refusals: Mapping[int, str] = field(default_factory=dict)
    on: Sequence[str] = ANALYZER
    access: str = "token"  # open, token, or local: for processes of its own host
    json_only: bool = False


@dataclass(frozen=True)
class Undescribed:
    """Routes that are no API for users. A path that ends in a slash stands for all below it."""

    on: Sequence[str]
    requests: Sequence[str]
    reason: str
