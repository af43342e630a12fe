"""Keeps threads busy ahead of a reader that wants its results in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from typing import TypeVar

_Item = TypeVar("_Item")
_Part = TypeVar("_Part")
_Value = TypeVar("_Value")

# Reading runs this far ahead, so that a still stretch does not leave lanes idle.
_QUEUED_PER_LANE = 8


def computed_ahead(
    items: Iterable[_Item],
    parts_of: Callable[[_Item], Sequence[_Part]],
    compute: Callable[[_Part], _Value],
    pool: Executor,
    lanes: int,
) -> Iterator[tuple[_Item, list[_Value], bool]]:
    """Each item, the values of its parts, and whether any of them was new.

    A part that is the very object that the previous item had in its place is not computed again.
    """
    queue: deque[tuple[_Item, list[Future[_Value]], bool]] = deque()
    latest: dict[int, tuple[_Part, Future[_Value]]] = {}

    def oldest() -> tuple[_Item, list[_Value], bool]:
        item, futures, fresh = queue.popleft()
        return item, [future.result() for future in futures], fresh

    for item in items:
        fresh = False
        for place, part in enumerate(parts_of(item)):
            if place not in latest or latest[place][0] is not part:
                latest[place], fresh = (part, pool.submit(compute, part)), True
        queue.append((item, [future for _, future in latest.values()], fresh))
        while queue and (len(queue) > _QUEUED_PER_LANE * lanes or all(f.done() for f in queue[0][1])):
            yield oldest()
    while queue:
        yield oldest()


def in_lanes(
    items: Iterable[_Item], compute: Callable[[_Item], _Value], lanes: int
) -> Generator[Callable[[], _Value], None, None]:
    """For each item in order, a call that gives its value or raises its error."""
    if lanes == 1:
        yield from (partial(compute, item) for item in items)
        return
    pool, queue = ThreadPoolExecutor(lanes, thread_name_prefix="kinelens"), deque[Future[_Value]]()
    try:
        for item in items:
            queue.append(pool.submit(compute, item))
            if len(queue) > 2 * lanes:
                yield queue.popleft().result
        yield from (future.result for future in queue)
    finally:
        pool.shutdown(cancel_futures=True)


def each_in_lanes(
    items: Iterable[_Item], compute: Callable[[_Item], _Value], lanes: int
) -> Generator[_Value, None, None]:
    """The values in order. The first error ends it."""
    with closing(in_lanes(items, compute, lanes)) as calls:
        yield from (call() for call in calls)


@contextmanager
def read_ahead(items: Iterator[_Item], depth: int) -> Iterator[Iterator[_Item]]:
    """The same items, none of them None, fetched by a thread that has stopped by the end of the block."""
    pool = ThreadPoolExecutor(1, thread_name_prefix="kinelens-reader")

    def fetch() -> _Item | None:
        return next(items, None)

    def fetched() -> Iterator[_Item]:
        coming = deque(pool.submit(fetch) for _ in range(depth))
        while (item := coming.popleft().result()) is not None:
            coming.append(pool.submit(fetch))
            yield item

    try:
        yield fetched()
    finally:
        pool.shutdown(cancel_futures=True)
