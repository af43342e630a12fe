"""What a live source gives."""

from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any, Literal

from kinelens.results import Frame

State = Literal["started", "final", "withdrawn", "gap", "frame"]


@dataclass(frozen=True)
class Update:
    """Times are seconds on the source's clock. What does not belong to the `state` is None."""

    state: State
    source: str
    id: int | None = None
    """A segment's. Whatever has started is later final or withdrawn, under the same id."""
    start: float = 0.0
    end: float | None = None
    utc: str | None = None
    """When `start` was, by this machine's clock. None for a file."""
    label: str | None = None
    score: float | None = None
    reason: Literal["outage", "dropped"] | None = None
    detail: str | None = None
    """What broke, if that is known."""
    dropped: int | None = None
    """How many samples were not looked at."""
    frame: Frame | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        content = {name: value for name, value in vars(self).items() if value is not None or name == "utc"}
        if self.frame is None:
            return content
        del content["frame"], content["start"]
        peak = {"peak": list(self.frame.heat.peak)} if self.frame.heat else {}
        return {**content, **self.frame.to_dict(), **peak}


def utc_text(seconds: float) -> str:
    return (
        datetime.fromtimestamp(seconds, timezone.utc)
        .isoformat(timespec="milliseconds")
        .replace("+00:00", "Z")
    )
