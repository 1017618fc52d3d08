"""A sweep on Ray with two single-thread workers, against one. The times include starting Ray."""

import json
import os
import subprocess
import sys
from time import perf_counter

from benchmarks.workload import MINILM_SHAPE, save_checkpoint

RUNS = 8


def test_two_workers_against_one(benchmark, report, tmp_path):
    backbone = save_checkpoint(tmp_path / "backbone", **MINILM_SHAPE)
    (tmp_path / "grid.toml").write_text(f"backbone = '{backbone}'\n[grid]\nseed = {[*range(RUNS)]}\n")

    def sweep(workers):
        out = tmp_path / f"{workers} workers"
        command = [sys.executable, "-m", "ctc_cli", "sweep", tmp_path / "grid.toml", "--out", out, "--ray", "local"]
        started = perf_counter()
        subprocess.run(command, env={**os.environ, "RAY_OVERRIDE_RESOURCES": json.dumps({"CPU": workers})}, check=True)
        seconds = perf_counter() - started
        return seconds, {path.name: json.loads(path.read_text())["scores"] for path in out.glob("results/*.json")}

    (alone, scores), (together, again) = benchmark.pedantic(lambda: (sweep(1), sweep(2)))
    assert len(scores) == RUNS
    assert scores == again
    report(f"{RUNS} demo runs on Ray: two workers' speed over one's", alone / together)
    report("  seconds with one", alone)
