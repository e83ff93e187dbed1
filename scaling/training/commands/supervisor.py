"""Run a command, and end all its processes on a timeout or when the caller ends.

    python -I -S supervisor.py TIMEOUT_SECONDS JOB_DIRECTORY PROGRAM [ARGUMENT ...]

The caller holds this script's standard input open. The operating system closes it even after
`kill -9`, which stops the command and deletes JOB_DIRECTORY. A timeout of 0 means none. The command
writes to this script's standard error. Standard output receives its exit status, or "timeout".

It starts once per job, so it imports only the standard library.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from queue import Empty, SimpleQueue
lazy import shutil

TIMEOUT_STATUS = "timeout"

# The time between SIGTERM and SIGKILL, in which `srun` or `docker run` stops its remote job.
_GRACE_SECONDS = 5
_CANNOT_EXECUTE_STATUS = "127"
_CANCELLED_STATUS = "cancelled"


def supervise_command(arguments: list[str], timeout_seconds: float | None) -> str:
    """Run `arguments` until it exits, it times out, or standard input closes. Return the status."""
    try:
        process = subprocess.Popen(
            arguments, stdin=subprocess.DEVNULL, stdout=sys.stderr, start_new_session=True
        )
    except OSError as error:
        sys.stderr.write(f"Cannot start {arguments[0]}: {error.strerror}.\n")
        return _CANNOT_EXECUTE_STATUS
    statuses = SimpleQueue[str]()

    def wait_for_caller() -> None:
        os.read(sys.stdin.fileno(), 1)
        statuses.put(_CANCELLED_STATUS)

    threading.Thread(target=wait_for_caller, daemon=True).start()
    threading.Thread(target=lambda: statuses.put(str(process.wait())), daemon=True).start()
    try:
        status = statuses.get(timeout=timeout_seconds)
    except Empty:
        status = TIMEOUT_STATUS
    # The process group may be gone, for which macOS raises PermissionError.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_SECONDS)
        os.killpg(process.pid, signal.SIGKILL)
    return status


def main() -> None:
    timeout_seconds, job_directory, *arguments = sys.argv[1:]
    if os.fork():  # Leave the caller's process tree, which a worker pool ends with SIGKILL.
        os._exit(0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # The command would inherit a worker's SIG_IGN.
    status = supervise_command(arguments, float(timeout_seconds) or None)
    if status == _CANCELLED_STATUS:
        shutil.rmtree(job_directory, ignore_errors=True)
    else:
        sys.stdout.write(status)


if __name__ == "__main__":
    main()
