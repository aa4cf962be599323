"""The short table that a check leaves."""

from __future__ import annotations

import textwrap
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gpu_check.bench import Failure, Skipped

WIDTH = 100


class Row(NamedTuple):
    verdict: str  # ok, MISSED, FAILED, skipped, or note where there is no goal.
    check: str
    result: str


class Table:
    def __init__(self) -> None:
        self.rows: list[Row] = []

    def add(self, check: str, result: str, met: bool | None = None) -> None:
        self.rows.append(Row("note" if met is None else "ok" if met else "MISSED", check, result))

    @contextmanager
    def attempt(self, check: str) -> Iterator[None]:
        """Turns whatever goes wrong into a row, so that the other checks still run."""
        try:
            yield
        except Skipped as reason:
            self.rows.append(Row("skipped", check, str(reason)))
        except Failure as reason:
            self.rows.append(Row("FAILED", check, str(reason)))
        except Exception as error:
            traceback.print_exc()
            self.rows.append(Row("FAILED", check, repr(error)))

    def passed(self) -> bool:
        return all(row.verdict not in ("MISSED", "FAILED") for row in self.rows)

    def __str__(self) -> str:
        width = max((len(row.check) for row in self.rows), default=0)
        leads = [f"{row.verdict:<8} {row.check:<{width}}  " for row in self.rows]
        return "".join(
            textwrap.fill(row.result, WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead))
            + "\n"
            for row, lead in zip(self.rows, leads)
        )
