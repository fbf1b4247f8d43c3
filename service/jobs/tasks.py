"""The work of a job: checking it when it is submitted, and running an attempt in a pool process."""

import contextlib
import hashlib
import os
import threading
import time
from dataclasses import replace

import orjson

from engine.control import Control, Progress
from engine.errors import Cancelled
from service.answering import BY_NAME, time_limit
from service.encoding import parse, to_json
from service.jobs.lifecycle import Attempt, Lifecycle, Submission, Terms
from service.problems import Problem
from service.storage.draws import parts_of
from service.storage.storage import Storage

REPORT_EVERY_SECONDS = 0.2
OUTAGE_PAUSE_SECONDS = 0.5
OUTAGE_PATIENCE_SECONDS = 30
STOP_WITHIN_SECONDS = 2  # unwanted work that has not stopped by then takes its process with it


def check(submission: Submission, storage: Storage, control: Control) -> tuple[str | None, Terms | None]:
    """The submission's fingerprint if it has an idempotency key, and its terms unless it repeats an earlier one."""
    operation = BY_NAME[submission.operation]
    request = parse(operation.request, submission.body)
    fingerprint = None
    if submission.idempotency_key is not None:
        meaning = [submission.operation, submission.name, orjson.loads(submission.body)]
        fingerprint = hashlib.sha256(orjson.dumps(meaning, option=orjson.OPT_SORT_KEYS)).hexdigest()
        if Lifecycle(storage).replay(submission, fingerprint):  # even if what it referred to has gone since
            return fingerprint, None
    seconds = time_limit(request, storage.settings, as_job=True)
    seed = request.chosen_seed()
    context = storage.context(submission.owner)
    operation.prepare(request, context)
    return fingerprint, Terms(seed, seconds, context.pins)


def run(attempt: Attempt, storage: Storage, control: Control) -> None:
    """Do the work and store its result."""
    lifecycle = Lifecycle(storage)
    reporter = _Reporter(lifecycle, attempt)
    deadline = time.monotonic() + attempt.time_limit_seconds
    control = replace(control, deadline=deadline, is_cancelled=reporter.unwanted.is_set, on_progress=reporter.note)
    reporter.start()
    try:
        operation = BY_NAME[attempt.operation]
        request = parse(operation.request, storage.jobs.document(attempt.job_id, "request"))
        request.seed = attempt.seed
        result, draws = operation.prepare(request, storage.context(attempt.owner, attempt.job_id))(control)
        reporter.note(Progress(1, "storing"))
        _store(lifecycle, attempt, [("result", to_json(result)), *(parts_of(draws) if draws else ())])
    except Cancelled:
        pass
    finally:
        reporter.finished.set()


def _store(lifecycle: Lifecycle, attempt: Attempt, parts: list[tuple[str, bytes | memoryview]]) -> None:
    """A short outage of the database should not cost an hour's work."""
    deadline = time.monotonic() + OUTAGE_PATIENCE_SECONDS
    while True:
        try:
            return lifecycle.succeed(attempt, parts)
        except Problem as problem:
            if problem.status != 503 or time.monotonic() > deadline:
                raise
            time.sleep(OUTAGE_PAUSE_SECONDS)


class _Reporter(threading.Thread):
    """Writes the latest progress a few times a second, and so learns when the attempt is no longer wanted."""

    def __init__(self, lifecycle: Lifecycle, attempt: Attempt) -> None:
        super().__init__(name="reporter", daemon=True)
        self._lifecycle = lifecycle
        self._attempt = attempt
        self._progress = Progress(0, "preparing")
        self.unwanted = threading.Event()
        self.finished = threading.Event()

    def note(self, progress: Progress) -> None:
        self._progress = progress._replace(fraction=min(1.0, max(0.0, float(progress.fraction))))

    def run(self) -> None:
        while not self.finished.wait(REPORT_EVERY_SECONDS):
            with contextlib.suppress(Problem):  # the work goes on while the database is away
                if not self._lifecycle.report(self._attempt, self._progress):
                    self.unwanted.set()
                    if not self.finished.wait(STOP_WITHIN_SECONDS):
                        os._exit(1)
