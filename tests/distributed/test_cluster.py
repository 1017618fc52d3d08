"""Labelling and learning on a real Ray cluster of two nodes, on the loopback address and with usage reports off."""

import secrets
from contextlib import contextmanager
from functools import partial

import pandas
import pytest

import ctc
from ctc.distributed import connecting, labelling
from ctc.events import Progress
from tests.api.upkeep import answers
from tests.command import spawn
from tests.encoding import counting
from tests.tiny import TOPICS, distinct_rows, write_csv

pytestmark = [pytest.mark.slow, pytest.mark.unchecked]


@contextmanager
def two_nodes():
    """The head's address, and a function that kills the other node outright."""
    size = {"num_cpus": 1, "object_store_memory": 100 * 2**20}
    with connecting.private_ray():
        from ray.cluster_utils import Cluster

        cluster = Cluster(initialize_head=True, head_node_args={**size, "include_dashboard": False})
        try:
            other = cluster.add_node(**size)
            yield cluster.address, partial(cluster.remove_node, other, allow_graceful=False)
        finally:
            cluster.shutdown()


class Stopped(Exception):
    pass


def test_a_stopped_job_resumes_and_a_killed_node_loses_and_repeats_no_row(monkeypatch, model, tmp_path):
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    # Ray would take half a minute to miss a node.
    for name, value in {"initial_delay_ms": 0, "period_ms": 500, "failure_threshold": 3}.items():
        monkeypatch.setenv(f"RAY_health_check_{name}", str(value))
    monkeypatch.setattr(labelling, "SHARD_ROWS", 200)
    rows = pandas.DataFrame(distinct_rows(tuple(TOPICS), 1500), columns=["text", "topic"]).assign(id=range(6000))
    (logs := tmp_path / "logs").mkdir()
    rows[:4000].to_parquet(logs / "a.parquet", index=False)
    rows[4000:5500].to_csv(logs / "b.csv", index=False)
    rows[5500:].to_json(logs / "c.jsonl", orient="records", lines=True)
    (logs / "d.csv").write_text('id,text\n1,"never closed\n2,x,y\n')
    out, new = tmp_path / "out", distinct_rows(rows=300, seed=5)

    def after(shards, action):
        waiting = [action]
        return lambda event: isinstance(event, Progress) and event.done >= shards and waiting and waiting.pop()()

    def stop():
        raise Stopped

    with two_nodes() as (address, kill_node):

        def kill():
            assert len([*out.glob("*.parquet")]) < 31, "The work was over."
            kill_node()

        with counting() as counts:
            on_ray = ctc.learn(
                ctc.load(model), new, name="things", update=True, ray=address, settings={"effort": "quick"}
            )[0]
        with pytest.raises(Stopped):
            ctc.predict_files(model, logs, out, ray=address, task="things", on_event=after(2, stop))
        first = {path: path.stat().st_mtime_ns for path in out.glob("*.parquet")}
        with pytest.raises(ctc.CtcError, match=r"d\.csv, line 2.*1 of 4 files"):
            ctc.predict_files(model, logs, out, ray=address, task="things", on_event=after(len(first) + 4, kill))
    assert (0 < len(first) < 25, first) == (True, {path: path.stat().st_mtime_ns for path in first})
    parts = [pandas.read_parquet(path) for path in sorted(out.glob("*.parquet"))]
    found, expected = pandas.concat(parts), ctc.predict_frame(model, rows, task="things")
    assert (parts[0].id.dtype, [*map(int, found.id)], (out / "_SUCCESS").exists()) == ("int64", [*range(6000)], False)
    assert ([*found.topic], [*found.predicted_label]) == ([*expected.topic], [*expected.predicted_label])
    assert [*found.probability] == pytest.approx([*expected.probability], abs=1e-4)

    here = ctc.learn(ctc.load(model), new, name="things", update=True, settings={"effort": "quick"})[0]
    # This machine read only the router's sample.
    assert (counts["lower"], on_ray.workers) == (256, None)
    # Workers round the features differently, and noise in their last bit moves these answers by up to 0.007.
    assert answers(on_ray) == [pytest.approx(each, abs=0.02) for each in answers(here)]


def test_ray_local_needs_no_set_up(model, tmp_path):
    file = write_csv(tmp_path / "texts.csv", distinct_rows())
    with spawn("predict", model, file, "--ray", "local", "--workers", 1, "--out", tmp_path / "out") as process:
        said, errors = process.communicate(timeout=200)
    assert (said.startswith("Wrote 40 rows"), (tmp_path / "out" / "_SUCCESS").exists()) == (True, True), errors
    assert len(pandas.read_parquet(tmp_path / "out")) == 40
