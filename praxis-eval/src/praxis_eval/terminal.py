"""What both commands share: errors, progress bars and tables in which users' text stays text."""

import contextlib
import json
import os
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import typer
from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from praxis_contracts.errors import PraxisError, stop_if_disk_full
from praxis_contracts.progress import lines, log_to_stderr, shown_by

INCOMPLETE, REFUSED, INTERRUPTED = 1, 2, 130


def new_app(summary: str) -> typer.Typer:
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def run_app(app: typer.Typer) -> None:
    log_to_stderr()
    # By default OpenMP's threads spin for milliseconds, and on a busy machine starve each other.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A scheduler's stop is a Ctrl-C.
    try:
        _run(app)
    except (PraxisError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(REFUSED)
    except (SystemExit, KeyboardInterrupt) as end:
        if (code := getattr(end, "code", INTERRUPTED)) == INTERRUPTED:
            print("Interrupted. Run the same command again to resume.", file=sys.stderr)
        sys.exit(code)


def _run(app: typer.Typer) -> None:
    try:
        with shown_by(_bar if sys.stderr.isatty() else lines):
            app()
    except Exception as error:
        stop_if_disk_full(error)
        raise


def _bar(items: Iterable[Any], label: str, total: int, done: int) -> Iterator[Any]:
    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        redirect_stdout=False,
        refresh_per_second=2,
    )
    with progress if done < total else contextlib.nullcontext():
        task = progress.add_task(label, total=total, completed=done)
        for item in items:
            yield item
            progress.advance(task)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for title in header:
        table.add_column(Text(title), overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 200)
    with console.capture() as captured:
        console.print(table)
    print(*(line.rstrip() for line in captured.get().splitlines()), sep="\n")


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))
