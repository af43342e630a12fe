"""Pictures under the event that each most likely shows."""

import heapq
from collections import Counter, defaultdict

from kinelens.formats import counted
from kinelens.report.page import COLOURS, text
from kinelens.report.pictures import Shot, addresses_of
from kinelens.results import Seen
from kinelens.tasks.events.formats import likeliest

_SIDE = 288
_MOST_IN_ALL, _MOST_AN_EVENT = 600, 60


class Gallery:
    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._surest: dict[str, list[tuple[float, int, Shot]]] = defaultdict(list)

    def add(self, shot: Shot) -> None:
        scores = likeliest(shot.seen)
        label, score = next(iter(scores.items()))
        self._counts[label] += 1
        heap = self._surest[label]
        heapq.heappush(heap, (score, -self._counts[label], shot._replace(seen=Seen(events=scores))))
        if len(heap) > _MOST_AN_EVENT:
            heapq.heappop(heap)

    def html(self, image: object) -> str:
        share = _MOST_AN_EVENT
        while share > 1 and sum(min(count, share) for count in self._counts.values()) > _MOST_IN_ALL:
            share -= 1
        shown = {
            label: [shot for _, _, shot in heapq.nlargest(share, self._surest[label])]
            for label, _ in self._counts.most_common()
        }
        addresses = iter(addresses_of([shot for own in shown.values() for shot in own], _SIDE, image))
        links, groups = [], []
        for number, (label, shots) in enumerate(shown.items()):
            colour, count = f'style="--colour:{COLOURS[number % len(COLOURS)]}"', self._counts[label]
            links.append(f'<a href="#event{number}" {colour}>{text(label)} <b>{count:,}</b></a>')
            which = counted(count, "picture") + (f", the surest {len(shots)}" if count > len(shots) else "")
            cards = "".join(_card(shot, next(addresses)) for shot in shots)
            groups.append(
                f'<article id="event{number}" {colour}><h2>{text(label)}<small>{which}</small></h2>'
                f'<div class="cards gallery">{cards}</div></article>'
            )
        summary = (
            f"{counted(self._counts.total(), 'picture')} under {counted(len(shown), 'label')}, surest first"
        )
        return f'<p class="summary">{summary}</p><nav>{"".join(links)}</nav>' + "\n".join(groups)


def _card(shot: Shot, address: str) -> str:
    (_, score), *others = shot.seen.events.items()
    picture = f'<img src="{address}" alt="{text(shot.name)}">' if address else ""
    rivals = "".join(f"<small>or {text(label)} {value:.2f}</small>" for label, value in others)
    return (
        f'<figure title="{text(shot.source)}">{picture}<figcaption><span>{text(shot.name)}</span>'
        f"<b>{score:.2f}</b>{rivals}</figcaption></figure>"
    )
