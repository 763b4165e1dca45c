"""Time the tele-reading service on loopback, beside `retinakit screen` in the same run.

python benchmarks/service.py PHOTOS [--count 200] [--cases 100000]

PHOTOS is a folder of camera files, which are used in turn as two eyes a patient. The uploaders
share the machine with the service. Set RETINAKIT_DATABASE_URL to an empty database for PostgreSQL.
"""

import argparse
import itertools
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import httpx2
from screening import screen
from sqlalchemy import func, insert, select
from timing import RETINAKIT

from retinakit.datasets.folders import images_in
from retinakit.parallel import core_count
from retinakit.service.access.actors import COMMAND_LINE, Role
from retinakit.service.access.sites import issue_token
from retinakit.service.access.users import add_user
from retinakit.service.programme import Programme
from retinakit.service.storage.schema import Case, Patient, Site, new_id, now, today

UPLOADERS = 20
PASSWORD = "only for this benchmark"


def screen_seconds(photos: list[Path], *options: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        return screen(photos, len(photos), Path(out), *options).seconds


@contextmanager
def served(data: Path, *, from_python: bool = False) -> Iterator[tuple[httpx2.Client, int]]:
    """A client of a server that has begun to answer, and that server's process id."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    call = f"import retinakit; retinakit.serve({str(data)!r}, port={port})"
    command = [RETINAKIT, "serve", "--data", data, "--port", str(port)]
    process = subprocess.Popen([sys.executable, "-c", call] if from_python else command)
    try:
        client = httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False)
        while process.poll() is None:
            with suppress(httpx2.ConnectError):
                client.get("/healthz")
                break
            time.sleep(0.05)
        else:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        yield client, process.pid
    finally:
        process.terminate()
        process.wait()


def upload_all(
    client: httpx2.Client, token: str, photos: list[Path]
) -> tuple[float, list[float], int]:
    """The total seconds, each patient's seconds until the result, and the number of errors."""

    def upload(first: int) -> tuple[float, bool]:
        pair = zip(("left", "right"), photos[first : first + 2], strict=False)
        files = [("images", (eye + photo.suffix, photo.read_bytes())) for eye, photo in pair]
        sent = time.perf_counter()
        response = client.post(
            "/api/v1/cases",
            data={"patient": f"P{first}"},
            files=files,
            headers={"Authorization": f"Bearer {token}"},
        )
        statuses = [image["status"] for image in response.json().get("images", [])]
        failed = len(statuses) != len(files) or bool({"pending", "error"} & set(statuses))
        return time.perf_counter() - sent, failed

    start = time.perf_counter()
    with ThreadPoolExecutor(UPLOADERS) as pool:
        waits, failures = zip(*pool.map(upload, range(0, len(photos), 2)), strict=True)
    return time.perf_counter() - start, list(waits), sum(failures)


def fill(programme: Programme, total: int) -> None:
    """Add cases, without photographs, until there are `total`. All wait: the queue's worst case."""
    with programme.database.write() as session:
        site = session.scalar(select(Site.id))
        numbers = range(session.scalar(select(func.count(Case.id))), total)
        ids = {number: new_id() for number in numbers}
        patients = [
            {"id": key, "site_id": site, "identifier": f"F{number}", "split": "train"}
            for number, key in ids.items()
        ]
        cases = [
            {
                "site_id": site,
                "patient_id": key,
                "state": "queued",
                "due": today() + timedelta(days=number % 60 - 30),
                "outcome": "refer",
                "urgency": ("urgent", "semi-urgent", "routine")[number % 3],
                "findings": [("1.1", "1.0", "17")[number % 3]],
                "queue_reason": "finding",
                "queue_rank": number % 3,
                "queued_at": now() - timedelta(minutes=number * 7919 % 100_003),
            }
            for number, key in ids.items()
        ]
        session.execute(insert(Patient), patients)
        session.execute(insert(Case), cases)


def queue_milliseconds(client: httpx2.Client) -> float:
    times = []
    for _ in range(60):
        start = time.perf_counter()
        page = client.get("/queue").text
        times.append(1000 * (time.perf_counter() - start))
        assert page.count('href="/read/') == 50
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--cases", type=int, default=100_000)
    args = parser.parse_args()
    photos = list(itertools.islice(itertools.cycle(images_in(args.photos)), args.count))
    megabytes = statistics.mean(photo.stat().st_size for photo in photos) / 1e6
    print(f"{len(photos)} photographs of {megabytes:.2f} MB on average, {core_count()} cores")

    whole = len(photos) / screen_seconds(photos)
    start_up = screen_seconds(photos[:1], "--no-report")
    bare = (len(photos) - 1) / (screen_seconds(photos, "--no-report") - start_up)
    print(f"retinakit screen: {whole:.1f} a second; {bare:.1f} without report and start-up")

    with tempfile.TemporaryDirectory() as data, Programme(data) as programme:
        token = issue_token(programme, COMMAND_LINE, "Benchmark")
        add_user(programme, COMMAND_LINE, "reader", PASSWORD, role=Role.SPECIALIST)
        with served(Path(data)) as (client, _):
            seconds, waits, errors = upload_all(client, token, photos)
            rate = len(photos) / seconds
            print(
                f"{UPLOADERS} uploaders, {programme.database.engine.name}: {rate:.1f} a second "
                f"({rate / whole:.0%} and {rate / bare:.0%} of those), {errors} errors; "
                f"a result in {statistics.median(waits):.1f} s, at most {max(waits):.1f} s"
            )
            csrf = re.findall(r'name="csrf" value="(\w+)"', client.get("/login").text)[0]
            client.post("/login", data={"csrf": csrf, "login": "reader", "password": PASSWORD})
            for total in (1000, args.cases):
                fill(programme, total)
                print(f"Queue page at {total:,} cases: {queue_milliseconds(client):.1f} ms")


if __name__ == "__main__":
    main()
