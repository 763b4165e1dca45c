"""What a command costs, in a fresh process."""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

RETINAKIT = Path(sys.executable).with_name("retinakit")


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def timed(*command: object) -> Cost:
    # A child's peak memory counts what its parent held, so this small file starts it.
    launcher = [sys.executable, "-S", __file__, *map(str, command)]
    return Cost(*json.loads(subprocess.check_output(launcher)))


if __name__ == "__main__":
    start = time.perf_counter()
    status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
    seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    print([seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6])
    sys.exit(status)
