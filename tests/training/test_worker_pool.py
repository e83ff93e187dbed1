import os
from contextlib import closing
from operator import methodcaller

import pytest

from scaling.training.worker_pool import WorkerDiedError, WorkerPool, WorkerProcess


def test_process_restarts_after_it_dies():
    with closing(WorkerProcess()) as process:
        first_pid = process.call(os.getpid)
        with pytest.raises(WorkerDiedError):
            process.call(os._exit, 1)
        second_pid = process.call(os.getpid)
        with pytest.raises(WorkerDiedError):
            process.submit(os._exit, 1).result()
        third_pid = process.submit(os.getpid).result()
    assert len({os.getpid(), first_pid, second_pid, third_pid}) == 4


def test_pool_distributes_tasks_over_its_processes():
    with closing(WorkerPool([WorkerProcess(), WorkerProcess()])) as pool:
        futures = [pool.submit(methodcaller("call", os.getpid)) for _ in range(6)]
        assert len({future.result() for future in futures}) == 2
