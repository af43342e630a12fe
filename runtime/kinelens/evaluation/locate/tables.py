"""An evaluation's figures as text, for the terminal, the report and a spreadsheet."""

from collections.abc import Sequence

from kinelens.evaluation.locate.figures import Evaluation
from kinelens.evaluation.locate.scoring import ACTIVITYNET, THUMOS, ClassScore, Tally
from kinelens.formats import Rows, aligned, clock, counted, csv_lines, inert, percent, printable

_PROTOCOL_NAMES = {ACTIVITYNET: "ActivityNet", THUMOS: "THUMOS14"}
_TALLY_COLUMNS = ("events", "recalled", "false_alarms", "recall", "precision", "false_alarms_per_hour")


def to_table(evaluation: Evaluation) -> str:
    blocks = [[scope(evaluation), *(f"{name}: {value}" for name, value in headlines(evaluation).items())]]
    tables = map_rows(evaluation), class_rows(evaluation, evaluation.classes), recall_rows(evaluation)
    blocks += [aligned(rows) for rows in tables if rows]
    return "\n\n".join("\n".join(lines) for lines in blocks) + "\n"


def to_csv(evaluation: Evaluation) -> str:
    tious = list(evaluation.maps)
    rows = (
        [inert(s.label), s.mean_ap, *map(s.aps.get, tious), *(getattr(s.tally, c) for c in _TALLY_COLUMNS)]
        for s in evaluation.classes
    )
    return csv_lines([["label", "mean_ap", *(f"ap_{tiou:g}" for tiou in tious), *_TALLY_COLUMNS], *rows])


def scope(evaluation: Evaluation) -> str:
    seconds = evaluation.tally and evaluation.tally.seconds
    return (
        f"Scored {counted(len(evaluation.durations), 'video')}{f' ({clock(seconds)})' if seconds else ''}, "
        f"subset {printable(evaluation.subset)}, by {_PROTOCOL_NAMES[evaluation.protocol]}'s protocol"
    )


def headlines(evaluation: Evaluation) -> dict[str, str]:
    lines, tious = {}, evaluation.tious
    if evaluation.mean_ap is not None:
        over = f"at tIoU {tious[0]:g}" if len(tious) == 1 else f"over tIoU {tious[0]:g} to {tious[-1]:g}"
        lines[f"mAP {over}"] = f"{percent(evaluation.mean_ap)}%"
    if tally := evaluation.tally:
        rates = {"recall": tally.recall, "precision": tally.precision}
        hourly = "duration unknown" if tally.false_alarms_per_hour is None else f"{_hourly(tally)} an hour"
        lines[f"At score {evaluation.min_score:.3g} and tIoU {evaluation.match_tiou:g}"] = ", ".join(
            [f"{name} {percent(rate)}%" for name, rate in rates.items() if rate is not None]
            + [f"{counted(tally.false_alarms, 'false alarm')} ({hourly})"]
        )
    return lines


def map_rows(evaluation: Evaluation) -> Rows:
    maps = evaluation.maps
    return (
        [["tIoU", *(f"{tiou:g}" for tiou in maps)], ["mAP %", *map(percent, maps.values())]] if maps else []
    )


def recall_rows(evaluation: Evaluation) -> Rows:
    if not (recalls := evaluation.recalls_at()):
        return []
    return [
        ["proposals a video", *map(str, recalls), "AUC"],
        ["average recall %", *map(percent, recalls.values()), percent(evaluation.auc)],
    ]


def class_rows(evaluation: Evaluation, classes: Sequence[ClassScore]) -> Rows:
    tious = evaluation.main_tious
    header = ["label", "events", *(f"AP {t:g}" for t in tious), "mean AP", "recall", "precision", "false/h"]
    rows = [
        [
            printable(score.label),
            str(score.tally.events),
            *(percent(score.aps.get(tiou)) for tiou in tious),
            *map(percent, (score.mean_ap, score.tally.recall, score.tally.precision)),
            _hourly(score.tally),
        ]
        for score in classes
    ]
    return [header, *rows] if rows else []


def _hourly(tally: Tally) -> str:
    rate = tally.false_alarms_per_hour
    return "-" if rate is None else f"{rate:.1g}" if 0 < rate < 0.1 else f"{rate:.1f}"
