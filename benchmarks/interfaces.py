"""Time every command, its Python twin and the HTTP API, each in a fresh process.

python benchmarks/interfaces.py CAMERA_FILES DIFFERENT --out DIR [--only REGEX] [--largest N]

CAMERA_FILES is a folder of full-size JPEGs, which are used in turn, also as PNG and DICOM.
DIFFERENT is a folder of 1,000 or more different photographs, which may be reduced.
Inputs and finished rows are kept in DIR, so a repeated run goes on where the last one stopped.
--only times the matching cases again. --largest caps every size, for a rehearsal.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import httpx2
import psutil
from interfaces_inputs import Inputs
from service import served, upload_all
from timing import RETINAKIT, Cost, timed

from retinakit.datasets.folders import images_in
from retinakit.parallel import core_count
from retinakit.service.access.actors import COMMAND_LINE
from retinakit.service.access.sites import issue_token
from retinakit.service.programme import Programme

COMMANDS = "screen train predict embed audit cohort evaluate calibrate benchmark pretrain explain"

# What is run, at which sizes (photographs or rows), and with how many classes. Each $name is an
# input from interfaces_inputs.py. A command is also given its --out or --data.
CASES = [
    ("import retinakit", [0], 0),
    ("--help", [0], 0),
    *((f"{command} --help", [0], 0) for command in (*COMMANDS.split(), "serve", "admin")),
    ("screen $jpeg", [1, 1000], 0),
    ("screen $png", [1, 50], 0),
    ("screen $dicom", [1, 50], 0),
    ("retinakit.screen($jpeg)", [1, 50], 0),
    ("retinakit.Screener().screen($photograph)", [1], 0),
    ("train $labelled --recipe $recipe", [100, 1000], 2),
    ("train $labelled --recipe $recipe --task multiclass", [1000], 200),
    ("retinakit.train($labelled, recipe=$recipe)", [100], 2),
    ("predict $model $reduced", [1, 1000, 10_000], 2),
    ("predict $model $reduced", [1, 1000], 200),
    ("predict $model $jpeg", [50], 2),
    ("predict $model $png", [50], 2),
    ("predict $model $dicom", [50], 2),
    ("retinakit.predict($model, $reduced)", [1, 1000], 2),
    ("embed $jpeg", [1, 20, 200], 0),
    ("retinakit.embed($jpeg)", [1], 0),
    ("audit $labelled", [100, 1000], 2),
    ("retinakit.audit($labelled)", [100], 2),
    ("cohort $scans $diagnoses --codes I50 --horizon 3y", [100, 100_000, 1_000_000], 0),
    ("retinakit.cohort($scans, $diagnoses, codes='I50', horizon='3y')", [100], 0),
    ("evaluate $predictions", [100, 100_000, 1_000_000], 2),
    ("evaluate $predictions", [100, 1000, 10_000], 200),
    ("evaluate $unlabelled --truth $truth --draws 0", [100_000, 1_000_000], 2),
    ("evaluate $patients --by site", [10_000, 100_000], 2),
    ("evaluate $predictions $rival", [10_000, 100_000], 2),
    ("retinakit.evaluate($predictions)", [100, 100_000], 2),
    ("calibrate $predictions --model $model", [100, 100_000, 1_000_000], 2),
    ("calibrate $predictions --model $model", [1000, 10_000], 200),
    ("retinakit.calibrate($predictions, model=$model)", [100], 2),
    ("benchmark $study --data $labelled", [50, 500], 2),
    ("retinakit.benchmark($study, data=$labelled)", [50], 2),
    ("pretrain $labelled --recipe $mae", [100, 1000], 2),
    ("retinakit.pretrain($labelled, recipe=$mae)", [100], 2),
    ("explain $model $reduced", [1, 10, 100], 2),
    ("retinakit.explain($model, $reduced)", [1], 2),
    ("admin token --site North", [0], 0),
    ("admin backup --data $programme", [10_000, 100_000], 0),
    ("serve", [0], 0),
    ("retinakit.serve()", [0], 0),
    ("POST /api/v1/cases $jpeg", [1, 20, 200], 0),
    ("POST /api/v1/cases $png", [20], 0),
    ("POST /api/v1/cases $dicom", [20], 0),
    ("GET /api/v1/cases", [1], 0),
    ("GET /api/v1/cases/{id}", [1], 0),
    ("GET /api/v1/cases/{id}/fhir", [1], 0),
    ("GET /api/v1/cases/{id}/report.pdf", [1], 0),
    ("screen $jpeg", [10_000], 0),  # last, since it takes as long as all the others
]
_INPUT = re.compile(r"\$(\w+)")


class Row(NamedTuple):
    case: str
    size: int
    classes: int


def measure(row: Row, inputs: Inputs, work: Path) -> Cost:
    def path(name: re.Match[str]) -> str:
        return str(inputs.path(name[1], row.size, row.classes))

    case, out = row.case, work / "out"
    if case in ("serve", "retinakit.serve()") or case.startswith(("POST", "GET")):
        return _of_service(row, inputs, out)
    if case == "import retinakit":
        return timed(sys.executable, "-c", case)
    if case.startswith("retinakit."):
        call = _INPUT.sub(lambda name: repr(path(name)), case)
        call = call if "Screener" in case else f"{call[:-1]}, out={str(out)!r})"
        return timed(sys.executable, "-c", f"import retinakit; {call}")
    words = [_INPUT.sub(path, word) for word in case.split()]
    if words[0] == "screen" and "--help" not in words:
        words += ["--pattern", "{patient}_{eye}"]
    if "--help" not in words:
        words += ["--data" if "token" in words else "--out", str(out)]
    return timed(RETINAKIT, *words)


def _of_service(row: Row, inputs: Inputs, data: Path) -> Cost:
    """The time that a client waits, with the server's processor time and peak memory."""
    with Programme(data) as programme:
        token = issue_token(programme, COMMAND_LINE, "Benchmark")
    kind = next(iter(_INPUT.findall(row.case)), "jpeg")
    photos = list(images_in(inputs.path(kind, row.size, 0))) if row.size else []
    start, before = time.perf_counter(), 0.0
    with served(data, from_python=row.case.startswith("retinakit.")) as (client, pid):
        server = psutil.Process(pid)
        if photos:
            start, before = time.perf_counter(), sum(server.cpu_times()[:2])
            if errors := upload_all(client, token, photos)[2]:
                raise RuntimeError(f"{errors} uploads failed")
        if row.case.startswith("GET"):
            client.headers["Authorization"] = f"Bearer {token}"
            (case,) = client.get("/api/v1/cases").json()
            start, before = time.perf_counter(), sum(server.cpu_times()[:2])
            client.get(row.case.split()[1].format(id=case["id"])).raise_for_status()
        seconds, cpu = time.perf_counter() - start, sum(server.cpu_times()[:2]) - before
        (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return Cost(seconds, cpu, int(peak) * 1024 / 1e6)


def markdown(costs: dict[Row, Cost]) -> str:
    lines = [
        "| Case | Size | Classes | Seconds | CPU seconds | Peak MB | Time, memory over a tenth |",
        "|---|---:|---:|---:|---:|---:|---|",
    ]
    cases = [row.case for row in costs]
    for row in sorted(costs, key=lambda row: (cases.index(row.case), row.classes, row.size)):
        cost, growth = costs[row], ""
        if row.size and (tenth := costs.get(row._replace(size=row.size / 10))):
            growth = f"x{cost.seconds / tenth.seconds:.1f}, x{cost.megabytes / tenth.megabytes:.1f}"
        shown = _INPUT.sub(lambda name: name[1].upper(), row.case)
        counts = [f"{count:,}" if count else "" for count in (row.size, row.classes)]
        times = [f"{seconds:.{2 if seconds < 1 else 1}f}" for seconds in cost[:2]]
        cells = [f"`{shown}`", *counts, *times, f"{cost.megabytes:,.0f}", growth]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("camera_files", type=Path)
    parser.add_argument("different", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", metavar="REGEX", help="matched against 'CASE SIZE CLASSES'")
    parser.add_argument("--largest", type=int, default=sys.maxsize, metavar="N")
    args = parser.parse_args()
    inputs = Inputs(args.camera_files, args.different, args.out.resolve() / "inputs")
    inputs.folder.mkdir(parents=True, exist_ok=True)
    rows = dict.fromkeys(
        Row(case, min(size, args.largest), min(classes, max(args.largest // 10, 2)))
        for case, sizes, classes in CASES
        for size in sizes
    )
    (record := args.out / "rows.jsonl").touch()
    kept = map(json.loads, record.read_text().splitlines())
    costs, failed = {Row(*row): Cost(*cost) for row, cost in kept}, []
    for row in rows:
        name = " ".join(map(str, row))
        if not (re.search(args.only, name) if args.only else row not in costs):
            continue
        costs.pop(row, None)
        with tempfile.TemporaryDirectory(dir=args.out) as work:
            try:
                costs[row] = measure(row, inputs, Path(work))
            except (subprocess.CalledProcessError, httpx2.HTTPError, RuntimeError) as error:
                failed.append(f"{name}: {error}")
                continue
        with record.open("a") as stream:
            print(json.dumps([row, costs[row]]), file=stream)
        print(f"{name}: {costs[row].seconds:.1f} s", file=sys.stderr)
    print(f"On {core_count()} cores:\n")
    print(markdown({row: costs[row] for row in rows if row in costs}))
    if failed:
        sys.exit("\n".join(["These failed:", *failed]))


if __name__ == "__main__":
    main()
