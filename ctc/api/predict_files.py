"""Label a folder of files on a Ray cluster."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, partial
from hashlib import file_digest, sha256
from os import PathLike
from pathlib import Path
from typing import Any

from ctc.api.predictors import export_in, require_as_it_is
from ctc.core.escaping import shorten
from ctc.core.extras import require_extra
from ctc.data.tables.table import AS_FOUND, Reading
from ctc.distributed import labelling, results_folder
from ctc.distributed.connecting import CLIENT, LOCAL, Cluster, connected, room, with_any_gpu
from ctc.errors import BadInput, Unavailable, arg, call
from ctc.events import Listener, Notice, Progress, ignore, warn
from ctc.prediction.answers import options_of
from ctc.prediction.predictor import Predictor
from ctc.prediction.streaming import Asking, notice_marks, tasks_to_read_for
from ctc.store.exports import is_export
from ctc.store.files import sole_writer
from ctc.store.hub import model_folder
from ctc.store.manifest import read_manifest


@dataclass(frozen=True)
class FilesReport:
    """What `predict_files` has labelled.

    Attributes:
        files: How many files it was given.
        rows: How many rows they have. All are now in the results.
        resumed: How many of those were there already, from an earlier call.
    """

    files: int
    rows: int
    resumed: int


def predict_files(
    model: str | PathLike[str],
    files: str | PathLike[str],
    out: str | PathLike[str],
    *,
    ray: str = LOCAL,
    workers: int | None = None,
    cpus: int | None = None,
    task: str | Sequence[str] | None = None,
    task_column: str | None = None,
    reading: Reading = AS_FOUND,
    loading: Mapping[str, str] | None = None,
    on_event: Listener = warn,
    **options: Any,
) -> FilesReport:
    """Label Parquet, CSV or JSON Lines files on Ray, into a folder of Parquet files that also have the inputs' columns.

    If the job is stopped, the same call resumes it. All nodes need the model, the files and `out` at the same paths.

    Args:
        model: A model's or an export's folder, or `owner/name` on the Hub.
        files: A file, a folder, or a pattern such as `logs/*.csv`.
        out: A new or empty folder, or that of the job to resume.
        ray: `local` for this machine or, on a node of a cluster, its head's `HOST:PORT`.
        workers: How many copies of the model run. By default one for each GPU or, with none, as many as fit.
        cpus: Threads for each worker. By default 1.
        task: As in `predict`.
        task_column: As in `predict`.
        reading: How to read the files, where ctc should not work that out.
        loading: Keywords of `load`, such as `device` or `precision`.
        on_event: Called with notices and progress. By default, warnings are issued as `CtcWarning`.
        **options: Those of `predict`, such as `flag_below`, `min_accuracy`, `top` and `cascade`.

    Returns:
        How many files and rows there were.

    Raises:
        BadInput: An option cannot be used, `out` holds something else, or a file cannot be read. The other files are
            then labelled all the same.
        Busy: Another job is writing to `out`.
        Unavailable: The `ray` extra is not installed, Ray cannot be reached, or a worker cannot do its work.

    Examples:
        >>> files = "examples/new*.csv"
        >>> ctc.predict_files("model", files, "labelled", task="tickets")  # doctest: +SKIP
        FilesReport(files=1, rows=5, resumed=0)
    """
    asking, keywords = Asking(task, task_column, options_of(**options), reading), dict(loading or {})
    _require_usable(asking, ray, {"workers": workers, "cpus": cpus})
    inputs, folder, where = results_folder.inputs_in(str(files)), Path(out), model_folder(model, on_event)
    results_folder.require_room(folder, inputs)
    if inputs.passed_over:
        on_event(Notice(f"These are no tables, and are passed over: {shorten(', '.join(inputs.passed_over), 200)}"))
    # A name on the Hub is fetched by each node.
    name, identity = str(where.resolve() if where == Path(model) else model), _identity(where)
    load = partial(_predictor, name, identity, keywords)
    tasks = tasks_to_read_for(_predictor(name, identity, {**keywords, "device": "cpu"}, 0, on_event), asking)
    job = labelling.Job(inputs, folder.resolve(), asking, tasks, load, labelling.SHARD_ROWS)
    with sole_writer(folder), connected(ray) as joined:
        cluster = Cluster(ray, cpus or 1)
        cluster = cluster if is_export(where) or keywords.get("device") == "cpu" else with_any_gpu(joined, cluster)
        fitting = room(joined, cluster, on_event)
        # One task may be given as a name or as a list.
        asked = replace(asking, task=[task] if isinstance(task, str) else [*(task or ())])
        about = {"model": identity, "choice of options": repr((asked, keywords.get("precision"), job.shard_rows))}
        for changed in results_folder.begin(folder, inputs, about):
            on_event(Notice(f"{changed} has changed, so it is labelled afresh."))
        count = min(workers or fitting, fitting) if ray == LOCAL else workers or max(fitting, 1)
        with closing(labelling.label_files(joined, cluster, count, job)) as reports:
            counts = _gathered(job, reports, on_event)
        results_folder.finish(folder)
    notice_marks(str(files), counts, on_event)
    return FilesReport(len(inputs.names), counts["rows"], counts["resumed"])


def _require_usable(asking: Asking, address: str, counts: Mapping[str, int | None]) -> None:
    require_extra("Labelling on Ray", "ray", "ray")
    if address.startswith(CLIENT):
        raise BadInput(f"Ray Data does not run through {CLIENT}. Run this on a node, and give the head's HOST:PORT.")
    if asking.options.rule.rates == "auto":
        advice = f"Estimate them from a sample with {call('predict')}, and give them in {arg('rates')}."
        raise BadInput(f"Each worker sees only some rows, so none can estimate the rates. {advice}")
    for name in (name for name, count in counts.items() if count is not None and count < 1):
        raise BadInput(f"{arg(name)} must be 1 or more.")


def _identity(folder: Path) -> str:
    """Equal for two models that answer alike, as a version does and its return by `undo`."""
    if not is_export(folder):
        manifest = read_manifest(folder)
        return sha256(repr((manifest.pins, manifest.shared, manifest.tasks)).encode()).hexdigest()
    whole = sha256()
    for path in sorted([*folder.glob("tasks.*"), *folder.glob("encoder.*")]):
        with path.open("rb") as file:
            whole.update(file_digest(file, "sha256").digest())
    return whole.hexdigest()


def _predictor(
    model: str, identity: str, loading: Mapping[str, str], threads: int, notify: Listener = ignore
) -> Predictor:
    folder = model_folder(model, ignore)
    if is_export(folder):
        require_as_it_is(model, loading)
        predictor = export_in(folder, threads)
    else:
        from ctc.api.load import load_to_answer
        from ctc.model.answering import predictor_of

        predictor = predictor_of(load_to_answer(folder, notify, **loading))
    if _identity(folder) != identity:
        raise BadInput(f"{model} has changed since the job began. Label with a copy of it that stays as it is.")
    return predictor


def _gathered(job: labelling.Job, reports: Iterable[labelling.Done], notify: Listener) -> Counter[str]:
    """The counts of all shards. Raises `CtcError`, once the rest is done, unless every shard is in the folder."""
    done, tell, read = dict[tuple[str, int | None], labelling.Done](), cache(notify), Counter[str]()
    for each in reports:
        # Of how thousands of files were read, the first stands for the rest.
        for event in (e for e in each.events if each.name == job.inputs.names[0] or getattr(e, "warning", False)):
            tell(event)
        if done.setdefault((each.name, each.number), each) is each:
            read.update({"labelled": each.number is not None, "files": each.number is None})
            read["shards"] += each.counts.get("shards", 0)
            # A file's shards are known only once it has been read, so the others are guessed to have as many.
            total = read["shards"] * len(job.inputs.names) // max(read["files"], 1)
            notify(Progress("labelling shards", read["labelled"], max(total, read["labelled"] + (not total))))
    if failed := {each.name: each.error for each in done.values() if each.error}:
        first, advice = failed[min(failed)], "Mend that, and repeat the command: what is labelled is kept."
        count = f"{len(failed):,} of {len(job.inputs.names):,} files are not finished."
        raise type(first)(f"{first.message.marked} {count} {advice}")
    for name in job.inputs.names:
        paths = (results_folder.shard_path(job.out, name, each) for each in range(done[name, None].counts["shards"]))
        if missing := next((path for path in paths if not path.exists()), None):
            raise Unavailable(f"A worker's {missing} is not here. All nodes need {job.out} on shared storage.")
    return sum((Counter(each.counts) for each in done.values()), Counter[str]())
