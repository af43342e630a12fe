"""Reads a file as text or JSON, or says why it is neither."""

import io
import json
import math
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from kinelens.errors import DataError
from kinelens.evaluation.readers.listing import LARGEST, Mistake, quoted

MAX_BYTES = 256_000_000
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def read_bytes(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise DataError(
                f"{path} {'is not a file' if path.exists() else 'does not exist'}. Check the path."
            )
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB. Split it, or drop rows.")
        return path.read_bytes()
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None


def read_text(path: Path, *, may_be_empty: bool = False) -> str:
    if path.suffix.lower() in _WORKBOOKS:
        raise DataError(f'{path} is a workbook. Save its sheet as "CSV UTF-8", and give that file.')
    not_text = f'{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as "CSV UTF-8").'
    try:
        text = io.TextIOWrapper(io.BytesIO(read_bytes(path)), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise DataError(not_text) from None
    if "\0" in text:
        raise DataError(not_text)
    if not (may_be_empty or text.strip()):
        raise DataError(f"{path} is empty. Check that it was saved in full.")
    return text


def is_json(path: Path, text: str) -> bool:
    return path.suffix.lower() in (".json", ".jsonl") or text.lstrip().startswith(("{", "[{", "[\n"))


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise DataError(
            f"{path} line {first_line + error.lineno - 1}, column {error.colno}: this is not valid JSON "
            f"({error.msg}). Correct it, or export the file again."
        ) from None
    except Mistake as mistake:
        raise DataError(f"{path}: {mistake}") from None
    except (RecursionError, ValueError):
        raise DataError(f"{path} is nested too deeply, or has an endless number. Export it again.") from None


def number(value: object, what: str) -> float:
    """A finite number, which may be written as text."""
    if isinstance(value, (float, int, str)) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            if math.isfinite(parsed := float(value)):
                return parsed
    raise Mistake(f"{what} is {quoted(value)}. It must be a number.")


def optional_positive(value: object, what: str) -> float | None:
    if value is None or value == "":
        return None
    if not 1 / LARGEST < (parsed := number(value, what)) < LARGEST:
        raise Mistake(f"{what} is {quoted(value)}. Give a plausible number, or leave it out.")
    return parsed


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise Mistake(f"the key {quoted(repeated)} occurs twice in one object. Join the two entries.")
    return content
