import pandas
import pytest

import ctc
from ctc.distributed.results_folder import begin, finish, inputs_in, require_room, shard_path
from tests.command import invoke

ABOUT = {"model": "one"}


@pytest.fixture
def logs(tmp_path):
    for name in ("a.csv", "day=1/b.parquet", "day=1/c.jsonl.gz", "notes.md", "_SUCCESS", ".hidden/d.csv"):
        (tmp_path / "logs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "logs" / name).write_text("text\n")
    return tmp_path / "logs"


def test_inputs_are_a_folders_tables_a_patterns_matches_or_one_file(logs):
    found = inputs_in(str(logs))
    assert (found.names, found.passed_over) == (("a.csv", "day=1/b.parquet", "day=1/c.jsonl.gz"), ("notes.md",))
    assert inputs_in(f"{logs}/*/*.parquet").names == ("day=1/b.parquet",)
    assert inputs_in(f"{logs}/notes.md").names == ("notes.md",)
    for nothing in ("*.xml", "absent", "absent/*.csv"):
        with pytest.raises(ctc.CtcError, match="has no Parquet"):
            inputs_in(f"{logs}/{nothing}")


def test_a_job_resumes_only_with_its_own_model_and_inputs_and_forgets_a_changed_file(logs, tmp_path):
    out, inputs = tmp_path / "out", inputs_in(str(logs))
    (out / "day=1" / ".partial-x").mkdir(parents=True)
    assert begin(out, inputs, ABOUT) == []
    results = [shard_path(out, name, 0) for name in inputs.names]
    for path in results:
        path.touch()
    finish(out)
    assert sorted(path.name for path in out.rglob("[._]*")) == ["_SUCCESS", "_ctc-job.json"]
    for other, about, message in ((inputs, {"model": "two"}, "model"), (inputs_in(f"{logs}/day=1"), ABOUT, "input")):
        with pytest.raises(ctc.CtcError, match=f"came from another {message}"):
            begin(out, other, about)
    (logs / "a.csv").write_text("text\nmore\n")
    assert begin(out, inputs, ABOUT) == ["a.csv"]
    assert [path.exists() for path in (*results, out / "_SUCCESS")] == [False, True, True, False]


@pytest.mark.parametrize(
    ("out", "message"), [("logs/day=1", "among the inputs"), ("mine", "other files"), ("mine/x", "is a file")]
)
def test_results_go_among_no_other_files(logs, tmp_path, out, message):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "x").touch()
    with pytest.raises(ctc.CtcError, match=message):
        require_room(tmp_path / out, inputs_in(str(logs)))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--ray", "local"), "the folder with --out"),
        (("--workers", 2), "are for Ray"),
        (("--ray", "local", "--out", "out", "--workers", 0), "must be 1 or more"),
        (("--ray", "local", "--out", "out", "--rates", "auto"), "none can estimate"),
        (("--ray", "local", "--out", "out", "--task", "thing"), "Did you mean 'things'"),
        (("--ray", "ray://127.0.0.1:1", "--out", "out"), "Run this on a node"),
    ],
)
def test_what_cannot_work_is_refused_before_ray_starts(capsys, monkeypatch, model, logs, flags, message):
    monkeypatch.chdir(logs.parent)
    outcome = invoke(capsys, "predict", model, logs, *flags)
    assert (outcome.code, message in outcome.err, (logs.parent / "out").exists()) == (1, True, False)


def test_out_does_not_replace_another_programs_predictions(capsys, model, logs):
    pandas.DataFrame({"predicted_churn": [1], "probability_churn": [0.9]}).to_csv(out := logs / "theirs.csv")
    assert "does not hold ctc's predictions" in invoke(capsys, "predict", model, logs / "a.csv", "--out", out).err
