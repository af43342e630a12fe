"""The page for a run of any tasks. However many pictures come, it keeps only those that it will show."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import PurePath

from kinelens.defaults import EVENTS, LOCATE, PEOPLE, SALIENCY
from kinelens.report import people, saliency
from kinelens.report.gallery import Gallery
from kinelens.report.locate import timelines
from kinelens.report.page import page, text
from kinelens.report.pictures import Shot, addresses_of, shots_of
from kinelens.results import Result

_SIDE = 720
_MOST_PICTURES = 200
_LAYERS = {SALIENCY: saliency, PEOPLE: people}


class Report:
    def __init__(self, tasks: Collection[str], image: object = None) -> None:
        """`image` is the picture of a result that did not come from a file."""
        self._image, self._layers = image, [layer for task, layer in _LAYERS.items() if task in tasks]
        self._gallery = Gallery() if EVENTS in tasks else None
        self._videos, self._shots, self._damage = list[Result](), list[Shot](), list[str]()
        self._title, self._files, self._pictures = "", 0, 0

    def add(self, result: Result) -> str:
        self._files += 1
        self._title = PurePath(result.source).name if self._files == 1 else f"{self._files:,} files"
        if LOCATE in result.tasks:
            self._videos.append(replace(result, frames=[]))
        elif result.damage:
            self._damage.append(f"{result.source} could not be read whole: {result.damage}.")
        for shot in shots_of(result):
            self._pictures += 1
            if self._layers and len(self._shots) < _MOST_PICTURES:
                self._shots.append(shot)
            if self._gallery:
                self._gallery.add(shot)
        return ""

    def end(self) -> str:
        return page(self._title, timelines(self._videos) + self._picture_section())

    def _picture_section(self) -> str:
        if not (self._layers or self._gallery):
            return ""
        damage = "".join(f'<p class="damage">{text(line)}</p>' for line in self._damage)
        parts = (
            self._cards() if self._layers else "",
            self._gallery.html(self._image) if self._gallery else "",
        )
        lead = "<h1>Pictures</h1>" if self._videos else f"<h1>{text(self._title)}</h1>{damage}"
        return f"<section>{lead}{''.join(parts)}</section>"

    def _cards(self) -> str:
        notes = [layer.LEGEND for layer in self._layers]
        if self._pictures > _MOST_PICTURES:
            notes.insert(0, f"The first {_MOST_PICTURES} of {self._pictures:,} pictures")
        cards = "\n".join(map(self._card, self._shots, addresses_of(self._shots, _SIDE, self._image)))
        return f'<p class="summary">{" · ".join(notes)}</p><div class="cards people">{cards}</div>'

    def _card(self, shot: Shot, address: str) -> str:
        size = f'width="{shot.width}" height="{shot.height}"'
        picture = f'<image {size} preserveAspectRatio="none" href="{address}"/>' if address else ""
        shapes, captions, lists = map(
            "".join, zip(*(layer.drawn(shot) for layer in self._layers), strict=True)
        )
        return (
            f'<figure><svg viewBox="0 0 {shot.width} {shot.height}" role="img" '
            f'aria-label="{text(shot.name)}">'
            f'{picture}{shapes}</svg><figcaption title="{text(shot.source)}"><b>{text(shot.name)}</b>'
            f"{captions}</figcaption>{lists}</figure>"
        )
