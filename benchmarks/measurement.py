"""Measure the time and the memory of a command."""

import subprocess
import sys
from typing import Any, NamedTuple

# A small parent process: a child forked from the benchmark would count its memory as its own.
_PARENT_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(status)
"""


class Usage(NamedTuple):
    seconds: float
    processor_seconds: float  # of all threads and child processes
    megabytes: float  # the peak of the largest process


class CommandError(Exception):
    """A command exited with a status other than 0. The message ends with its last output line."""


def measure_command(arguments: list[Any], **options: Any) -> Usage:
    """Run `arguments` with the `options` of `subprocess.run`. Raises CommandError."""
    command = [sys.executable, "-Sc", _PARENT_SCRIPT, *arguments]
    process = subprocess.run(command, capture_output=True, text=True, **options)
    if process.returncode:
        last_line = process.stderr.strip().rpartition("\n")[2]
        raise CommandError(f"exited with status {process.returncode}: {last_line}")
    return Usage(*map(float, process.stdout.split()))
