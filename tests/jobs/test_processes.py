"""Work that ignores its `Control` is stopped by ending its process."""

import time

import pytest

from service.cores import CoreShare
from service.processes import PoolProcess
from service.settings import Settings


def never_ending(storage, control):
    time.sleep(3600)


def thread_share(storage, control):
    return control.threads()


def test_a_process_is_replaced_at_its_time_limit_and_sees_its_share_of_the_cores(tmp_path):
    cores = CoreShare(6)
    process = PoolProcess(Settings(data_dir=tmp_path), cores)
    try:
        with pytest.raises(TimeoutError):
            process.run(never_ending, lambda: False, seconds=0.1)
        with cores.busy(), cores.busy():
            assert process.run(thread_share, lambda: False) == 3
    finally:
        process.stop()
