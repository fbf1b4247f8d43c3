"""One request with no server: the same operations, with files for datasets and a terminal for a caller."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

import orjson
from pydantic import ValidationError
from rich import box
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as ProgressBar
from rich.table import Table as RichTable

from engine.control import Control, Progress
from engine.errors import Cancelled, Caveat
from engine.limits import Limits
from engine.table import Table
from engine.warm_up import warm_up
from service.answering import time_limit
from service.datasets.options import ReadOptions
from service.datasets.reading import read_table
from service.encoding import draws_by_name, parse, to_json
from service.operations.base import Operation, StoredFit
from service.problems import Problem, as_problem, invalid_request, not_found
from service.report.tables import result_tables
from service.report.verdict import Outcome, provenance, verdict_on
from service.settings import Settings

PROBLEM_STATUS = 1
INTERRUPTED_STATUS = 128 + signal.SIGINT

_STYLES = {"sound": "green", "caution": "yellow", "unsound": "bold red"}

# A label from a file must not be able to move the cursor or retitle the window.
_CONTROL_CHARACTERS = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0)], " ")


@dataclass
class LocalFiles:
    """The context of a request with no server, where a dataset is a path with any options after it: `a.csv?x=y`."""

    limits: Limits
    folder: Path
    warnings: list[Caveat] = field(default_factory=list)
    _tables: dict[str, Table] = field(default_factory=dict)

    def dataset(self, dataset_id: str) -> Table:
        if dataset_id not in self._tables:
            name, _, query = dataset_id.partition("?")
            path = self.folder / name
            if not path.is_file():
                raise not_found(f"file `{path}`. With no server, `dataset` is the path of a CSV or Parquet file")
            self._tables[dataset_id], warnings = read_table(path, _read_options(query), self.limits)
            self.warnings += warnings
        return self._tables[dataset_id]

    def fit(self, job_id_or_name: str) -> StoredFit:
        raise not_found(f"job `{job_id_or_name}`: jobs are kept by a server. Give `model` in its place")


def _read_options(query: str) -> ReadOptions:
    lists = {name for name, declared in ReadOptions.model_fields.items() if declared.default == []}
    try:
        return ReadOptions.model_validate(
            {name: values if name in lists else values[-1] for name, values in parse_qs(query).items()}
        )
    except ValidationError as failure:
        raise invalid_request([(error["loc"], error["msg"]) for error in failure.errors()]) from None


def run(operation: Operation[Any], body: bytes, folder: Path, settings: Settings, as_json: bool) -> int:
    """Print the answer or the problem, and return the exit status."""
    context = LocalFiles(settings.limits, folder)
    try:
        request = parse(operation.request, body)
        seconds = time_limit(request, settings, as_job=True)
        with _progress_bar() as show:
            warm_up()
            work = operation.prepare(request, context)
            with _interruption() as interrupted:
                control = Control(time.monotonic() + seconds, interrupted.is_set, show, lambda: settings.cores)
                result, draws = work(control)
    except Cancelled, KeyboardInterrupt:
        return INTERRUPTED_STATUS
    except Exception as error:
        _print_problem(as_problem(error), as_json)
        return PROBLEM_STATUS
    if context.warnings:
        result["warnings"] = [*context.warnings, *result["warnings"]]
    if as_json:
        _print_json(result if draws is None else {**result, "draws": draws_by_name(draws)})
    else:
        _print_result(Outcome(operation.name, orjson.loads(body), orjson.loads(to_json(result))))
    return 0


@contextmanager
def _interruption() -> Iterator[threading.Event]:
    """Ctrl-C as a flag, which every chain's thread can see."""
    interrupted = threading.Event()
    usual = signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, usual)


@contextmanager
def _progress_bar() -> Iterator[Callable[[Progress], None]]:
    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with ProgressBar(*columns, console=_console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("loading kernels (slow only the first time)", total=None)

        def show(progress: Progress) -> None:
            description = f"{progress.phase}: {progress.reason}" if progress.reason else progress.phase
            bar.update(task, total=1, completed=progress.fraction, description=_inert(description))

        yield show


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def _inert(text: str) -> str:
    return text.translate(_CONTROL_CHARACTERS)


def _print_json(value: Any) -> None:
    sys.stdout.buffer.write(to_json(value) + b"\n")


def _print_problem(problem: Problem, as_json: bool) -> None:
    if as_json:
        _print_json(problem.document)
    faults = [f"{error['pointer']}: {error['detail']}" for error in problem.members.get("errors", ())]
    for line in faults if len(faults) > 1 else [problem.detail]:
        _console(stderr=True).print(_inert(f"{problem.code}: {line}"), style="red", soft_wrap=True)


def _print_result(outcome: Outcome) -> None:
    console = _console()
    verdict = verdict_on(outcome)
    for finding in verdict.findings:
        console.print(_inert(finding), style="bold")
    console.print(verdict.trust, style=_STYLES[verdict.grade])
    for warning in outcome.result["warnings"]:
        console.print(_inert(f"Warning: {warning['message']}"), style="yellow")
    for table in result_tables(outcome.result, outcome.level):
        grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=bool(table.headings))
        for place, heading in enumerate(table.headings or ["", ""]):
            grid.add_column(heading, justify="right" if place and table.headings else "left", overflow="fold")
        for row in table.rows:
            grid.add_row(*map(_inert, row))
        console.print(f"\n{table.title}", style="bold")
        console.print(grid, *filter(None, [table.note]))
    console.print(f"\n{provenance(outcome.result)}", style="dim")
