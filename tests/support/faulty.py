"""The `bayesd` command, with a `sample` operation that misbehaves on demand before it does its real work.

A request with seed N looks for the file N in the folder that FAULTS names. What the file says happens for as long as
the file exists. Pool processes import this module too, as their parent's main module, and die on the spot if
the folder has a file named `stillborn`.
"""

import os
import signal
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from service.operations import table
from service.operations.posterior import SAMPLE


def misbehave(order, control):
    try:
        fault = order.read_text()
    except FileNotFoundError:
        return
    running = order.with_suffix(".pid")
    running.write_text(str(os.getpid()))
    try:
        if fault == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        if fault == "hog":
            np.ones(2**29)
        while order.exists():
            if fault == "hold":
                control.report(0.25, "held", "the test says so")
            time.sleep(0.01)
    finally:
        running.unlink(missing_ok=True)


def prepare(request, context):
    work = SAMPLE.prepare(request, context)

    def faulty_work(control):
        misbehave(Path(os.environ["FAULTS"], str(request.seed)), control)
        return work(control)

    return faulty_work


FAULTY = replace(SAMPLE, prepare=prepare, is_instant=lambda request: False)
table.OPERATIONS = tuple(FAULTY if operation is SAMPLE else operation for operation in table.OPERATIONS)

if __name__ != "__main__" and Path(os.environ["FAULTS"], "stillborn").exists():
    os._exit(3)

if __name__ == "__main__":
    from service.cli import app

    app()
