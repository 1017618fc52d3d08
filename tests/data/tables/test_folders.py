"""A folder gives its texts and never its paths, or is refused with advice that works."""

import json

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather, ipc

from ctc import CtcError, Reading
from ctc.data.tables.opening import open_table
from tests.data.tables.files import HEADER, ROWS, TOPICS, as_csv, as_jsonl, read, save

FRAME = pd.DataFrame(ROWS, columns=HEADER)
BY_CLASS = {topic: "".join(f"{text}\n" for text, label in ROWS if label == topic) for topic in TOPICS}


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        save(folder, name, content)
    return folder


def file_each(suffix):
    return {f"{label}/{number:02}{suffix}": text for number, (text, label) in enumerate(ROWS)}


def numbered_classes():
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=[*TOPICS]))
    return datasets.Dataset.from_dict(FRAME.to_dict("list"), features)


def test_a_folder_for_each_class_accounts_for_every_file(tmp_path):
    strays = dict.fromkeys(("README", "tea/photo.png", "tea/.DS_Store"), b"\xff\x00")
    rows, table, _ = read(fill(tmp_path, file_each(".txt") | strays))
    assert sorted(rows) == sorted(ROWS)
    assert [each.reason for each in table.skipped] == ["no class's folder", "the suffix .png"]


@pytest.mark.parametrize("suffix", [".htm", ".docx", ".json"])
def test_files_that_are_not_read_do_not_give_their_paths_as_texts(tmp_path, suffix):
    with pytest.raises(CtcError, match=rf"holds \{suffix} files.*ends in \.txt"):
        read(fill(tmp_path, file_each(suffix)))


def test_empty_files_do_not_give_their_paths_as_texts(tmp_path):
    with pytest.raises(CtcError, match="No row"):
        read(fill(tmp_path, dict.fromkeys(file_each(" of many.txt"), "")))


def test_a_file_for_each_class_has_a_text_a_line(tmp_path):
    files = {f"{topic}.txt": f"{lines}\n" for topic, lines in BY_CLASS.items()} | {"README.md": "A menu.\nOf three."}
    assert sorted(read(fill(tmp_path, files))[0]) == sorted(ROWS)


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ({f"{topic}.csv": lines for topic, lines in BY_CLASS.items()}, "save them as CLASS.txt"),
        (dict.fromkeys(("north.txt", "south.txt"), as_csv(ROWS, delimiter="\t")), r"Name one table, such as .*north"),
        ({"texts.txt": "\n".join(FRAME.text), "tags.txt": "\n".join(FRAME.label)}, "side by side"),
        ({f"letter {number}.txt": lines for number, lines in enumerate(BY_CLASS.values())}, "a folder for each"),
        ({f"{topic}.txt": text for topic, text in TOPICS.items()}, "a folder for each"),
        ({"train.txt": BY_CLASS["tea"], "test.txt": BY_CLASS["cake"]}, r"Name one table, such as .*train"),
    ],
    ids=["tables of one column", "tables", "texts and labels", "numbered", "a line each", "splits"],
)
def test_other_files_side_by_side_are_no_classes(tmp_path, files, advice):
    with pytest.raises(CtcError, match=advice):
        read(fill(tmp_path, files))


def test_a_dialogflow_agent_gives_its_phrases_under_its_intents_names(tmp_path):
    files = {"agent.json": "{}", "entities/size_entries_en.json": "[]"}
    for topic, lines in BY_CLASS.items():
        phrases = [{"data": [{"text": text[:4]}, {"text": text[4:], "alias": "x"}]} for text in lines.splitlines()]
        files[f"intents/{topic}_1.json"] = json.dumps({"name": topic})
        files[f"intents/{topic}_1_usersays_en.json"] = json.dumps(phrases)
    assert sorted(read(fill(tmp_path, files))[0]) == sorted(ROWS)


def test_partitions_are_a_column_of_text(tmp_path):
    codes = {"bread": "01", "cake": "1", "tea": "green/black"}
    FRAME.assign(label=FRAME.label.map(codes)).to_parquet(tmp_path, partition_cols=["label"])
    assert sorted(read(tmp_path)[0]) == sorted((text, codes[label]) for text, label in ROWS)


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_parts_run_together_without_their_bookkeeping(tmp_path, suffix):
    fill(tmp_path, {"_SUCCESS": "", "_log/0.checkpoint.parquet": "no table", ".part-0.crc": "x"})
    for number, part in enumerate((FRAME[:5], FRAME[5:].reset_index(drop=True).assign(late=1))):
        getattr(part, f"to_{suffix}")(tmp_path / f"part-{number}.{suffix}")
    assert read(tmp_path)[0] == ROWS


def test_arrow_files_and_names_of_a_column_that_is_gone(tmp_path):
    table = numbered_classes().add_column("shop", [0] * 12).cast_column("shop", datasets.ClassLabel(names=["a"])).data
    table = table.table.drop_columns("shop")
    pq.write_table(table, tmp_path / "a.parquet")
    feather.write_feather(table, tmp_path / "a.feather")
    with ipc.new_stream(tmp_path / "a.arrow", table.schema) as stream:
        stream.write_table(table)
    assert [read(tmp_path / f"a.{suffix}")[0] for suffix in ("parquet", "feather", "arrow")] == [ROWS] * 3


@pytest.mark.unchecked
def test_a_table_in_memory_is_read_by_its_rows():
    assert read(pa.Table.from_pandas(FRAME))[0] == ROWS


@pytest.mark.parametrize("saved", [True, False])
def test_a_named_index_is_a_column(tmp_path, saved):
    frame = FRAME[["text"]].set_index(pd.RangeIndex(40, 64, 2, name="order"))
    frame.to_parquet(tmp_path / "a.parquet")
    with open_table(tmp_path / "a.parquet" if saved else frame, Reading(), labelled=False) as table:
        assert (table.columns, [*table.lines][1].cells) == (("order", "text"), ["42", ROWS[1][0]])


def test_what_save_to_disk_wrote_is_read_by_split(tmp_path):
    data = numbered_classes()
    datasets.DatasetDict(train=data, test=data.select([0, 1])).save_to_disk(tmp_path)
    assert read(tmp_path)[0] == read(tmp_path / "train")[0] == ROWS
    assert read(tmp_path, sheet="test")[0] == ROWS[:2]


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_a_copy_of_a_hub_repository_keeps_its_splits_apart_and_leaves_no_cache(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    folder = fill(tmp_path / "menu", {"README.md": "---\nlicense: mit\n---\n", "data/.keep": ""})
    for split, rows in (("train-00000-of-00002", [0, 7]), ("train-00001-of-00002", [7, 12]), ("test", [0, 2])):
        if suffix == "parquet":
            numbered_classes().select(range(*rows)).to_parquet(folder / f"data/{split}.parquet")
        else:
            save(folder, f"data/{split}.jsonl", as_jsonl(FRAME[slice(*rows)].to_dict("records")))
    assert read(folder)[0] == ROWS
    assert not [*tmp_path.glob("cache/**/*.arrow")]


def test_a_repository_of_csv_keeps_the_label_none(tmp_path):
    rows = [(text, label.replace("tea", "None")) for text, label in ROWS]
    assert (
        read(fill(tmp_path, {"README.md": "---\nlicense: mit\n---\n", "train.csv": as_csv([HEADER, *rows])}))[0] == rows
    )
