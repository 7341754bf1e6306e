import datetime as dt
import os
import pickle
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pytest

from gridpeak.rows.source import part_rows
from gridpeak.storage.inputs import require_columns, require_numbers, require_unchanged
from gridpeak_algorithms.errors import InputError
from lake import open_input, put, read, round_trip


@pytest.fixture
def days(tmp_path):
    for day in (1, 2, 3):
        put(tmp_path / f"in/date=2026-01-0{day}/a.parquet", x=[10 * day, 10 * day + 1])
    return tmp_path / "in"


def xs(*inputs, **options):
    return read(open_input(inputs, **options), ["x"])["x"].to_pylist()


def test_only_the_data_in_a_folder_is_read(tmp_path):
    put(tmp_path / "a.parquet", x=[1])
    put(tmp_path / "b_000", x=[2])
    for name in ("_metadata", "_temporary/0/c.parquet", ".d.parquet"):
        put(tmp_path / name, x=[99])
    for name in ("_SUCCESS", ".a.parquet.crc", "README.md", "notes.csv"):
        (tmp_path / name).write_text("x\n98\n")
    assert xs(tmp_path) == xs(tmp_path / "*") == xs(tmp_path / "**") == [1, 2]


def test_inputs_keep_their_order_and_a_file_counts_once(days, tmp_path):
    (tmp_path / "link").symlink_to(days)
    assert xs(days / "date=2026-01-03", days / "*/*.parquet", tmp_path / "link") == [
        *(30, 31, 10, 11, 20, 21)
    ]


def test_linked_folders_are_followed_and_loops_end(days, tmp_path):
    (days / "more").symlink_to(put(tmp_path / "elsewhere/b.parquet", x=[7]).parent)
    (days / "loop").symlink_to(days)
    assert xs(days) == [10, 11, 20, 21, 30, 31, 7]


def test_brackets_in_a_real_name_are_no_glob(tmp_path):
    put(tmp_path / "run[1]/a.parquet", x=[1])
    assert xs(tmp_path / "run[1]") == [1]


def test_a_relative_path_works_from_another_folder(days, monkeypatch):
    monkeypatch.chdir(days)
    sent = pickle.dumps(open_input(["."]))
    monkeypatch.chdir("/")
    assert len(read(pickle.loads(sent))) == 6


def test_columns_are_unified_by_name(tmp_path):
    put(tmp_path / "a.parquet", x=pa.array([1], "int32"), tag=pa.array(["a"]).dictionary_encode())
    put(tmp_path / "b.parquet", tag=["b"], x=[2.5], extra=[True])
    put(tmp_path / "c.parquet", x=pa.nulls(1), tag=["c"])
    put(tmp_path / "d.parquet", x=pa.nulls(1, pa.string()), tag=["d"])
    table = read(open_input([tmp_path]))
    assert table.schema.field("x").type == pa.float64()
    assert table.to_pydict() == {
        "x": [1, 2.5, None, None],
        "tag": list("abcd"),
        "extra": [None, True, None, None],
    }


def test_a_file_that_lacks_a_column_or_has_it_as_text_is_named(tmp_path):
    put(tmp_path / "a.parquet", x=[1], y=[2])
    put(tmp_path / "b.parquet", x=["one"])
    source = open_input([tmp_path])
    with pytest.raises(InputError, match=r"b\.parquet has no column 'y'"):
        require_columns(source, ["x", None, "y"])
    with pytest.raises(InputError, match=r"string in .*b\.parquet"):
        require_numbers(source, ["x"])


def test_an_id_is_never_rounded_to_fit_another_files_type(tmp_path):
    put(tmp_path / "a.parquet", id=[2**53 + 1])
    put(tmp_path / "b.parquet", id=[1.0])
    with pytest.raises(InputError, match=r"'id'.*a\.parquet"):
        read(open_input([tmp_path]))


@pytest.mark.parametrize(("name", "size"), [("b.parquet", 100), ("b", 100), ("b.parquet", 0)])
def test_a_truncated_file_is_named(tmp_path, name, size):
    (tmp_path / name).write_bytes(put(tmp_path / "a.parquet", x=[1]).read_bytes()[:size])
    with pytest.raises(InputError, match=f"/{name}: "):
        open_input([tmp_path])


def test_empty_files_add_nothing_and_alone_are_an_error(tmp_path):
    for name, n in zip("abcd", (0, 500, 0, 1), strict=True):
        put(tmp_path / f"{name}.parquet", x=list(range(n)))
    assert xs(tmp_path) == [*range(500), 0]
    with pytest.raises(InputError, match="no rows"):
        open_input([tmp_path / "[ac].parquet"])


@pytest.mark.parametrize("name", ["nothing", "*.parquet", "."])
def test_an_input_without_files_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="check the path"):
        open_input([tmp_path / name])


def test_partition_folders_are_columns_and_come_out_as_spelled(tmp_path):
    folders = ["zip=00123/_t=a%2Fb", "zip=__HIVE_DEFAULT_PARTITION__/_t=c"]
    for folder in folders:
        put(tmp_path / "in" / folder / "a.parquet", x=[1])
    table = read(open_input([tmp_path / "in"]), ["zip", "_t"])
    assert table.to_pydict() == {"zip": [123, None], "_t": ["a/b", "c"]}
    labels = round_trip(tmp_path / "in", tmp_path)
    assert (
        sorted(str(one.parent.relative_to(labels)) for one in labels.rglob("*.parquet")) == folders
    )


def test_a_key_stored_in_the_files_is_kept_only_if_it_says_more(tmp_path):
    put(tmp_path / "in/city=Oslo/month=1/a.parquet", city=["Oslo"] * 2, month=["1.1", "1.2"])
    source = open_input([tmp_path / "in"])
    assert source.partition_keys == ("city",)
    assert read(source).to_pydict() == {"month": ["1.1", "1.2"], "city": ["Oslo"] * 2}


def test_pruned_partitions_are_not_opened(days):
    (days / "date=2026-01-01/a.parquet").write_bytes(b"damaged")
    assert xs(days, filter=["date=2026-01-02"]) == [20, 21]
    assert xs(days, filter=["date > 2026-01-01", "x!=21"]) == [20, 30, 31]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("n>=9", [1, 2]),
        ("n<9.5", [1]),
        ("n!=9", [2]),
        ("big=9007199254740993", [2]),
        ("f=0.1", [1]),
        ("tag='a=b'", [1]),
        ("ok=false", [2]),
        ("at>=2026-01-02", [2]),
        ("at<2026-01-01T22:30:00Z", [1]),
    ],
)
def test_conditions_are_typed_by_their_column(tmp_path, condition, expected):
    times = [dt.datetime(2026, 1, 1, 22), dt.datetime(2026, 1, 1, 23), None]
    path = put(
        tmp_path / "a.parquet",
        x=[1, 2, 3],
        n=[9, 10, None],
        big=[2**53, 2**53 + 1, None],
        f=pa.array([0.1, 0.2, None], "float32"),
        tag=pa.array(["a=b", "c", None]).dictionary_encode(),
        ok=[True, False, None],
        at=pa.array(times, pa.timestamp("us", "+01:00")),
    )
    assert xs(path, filter=[condition]) == expected


@pytest.mark.parametrize(
    "condition", ["x", "x=>1", "y=1", "x=one", "date=tomorrow", "date=2030-01-01", "x>1 and x<5"]
)
def test_a_bad_condition_is_refused(days, condition):
    with pytest.raises(InputError, match="filter"):
        open_input([days], filter=[condition])


def test_a_file_that_changes_between_passes_is_an_error(days):
    source = open_input([days])
    read(source)
    put(days / "date=2026-01-02/a.parquet", x=[5, 6, 7])
    with pytest.raises(InputError, match=r"02/a\.parquet changed during the run"):
        read(source)


def test_only_the_machine_that_listed_a_file_compares_its_time_of_writing(days):
    source = open_input([days])
    rows = read(source)
    os.utime(days / "date=2026-01-02/a.parquet", (0, 0))  # as another mount may show it
    assert read(source) == rows
    with pytest.raises(InputError, match="changed during the run"):
        require_unchanged(source)


def test_counted_files_are_skipped_and_rewritten_ones_refused(days):
    counted = open_input([days], filter=["date<2026-01-03"]).files
    assert xs(days, skip=counted) == [30, 31]
    assert not open_input([days / "date=2026-01-01"], skip=counted).parts
    with pytest.raises(InputError, match="another --filter"):
        open_input([days], filter=["x>10"], skip=counted)
    put(days / "date=2026-01-01/a.parquet", x=[1])
    with pytest.raises(InputError, match="rewritten"):
        open_input([days], skip=counted)


def test_row_groups_are_spread_evenly_over_parts(tmp_path):
    source = open_input([put(tmp_path / "a.parquet", 50_000, x=np.arange(1_000_000))])
    assert [sum(len(one.table) for one in part.blocks(["x"])) for part in source.parts] == [
        250_000
    ] * 4
    assert np.array_equal(read(source)["x"], np.arange(1_000_000))


def test_a_few_parts_get_equal_numbers_of_large_row_groups(tmp_path):
    source = open_input([put(tmp_path / "a.parquet", 150_000, x=np.arange(1_500_000))])
    assert len({sum(piece.n_rows for piece in part.pieces) for part in source.parts}) == 1


def test_tiny_files_share_parts_and_blocks(tmp_path):
    data = put(tmp_path / "0.parquet", x=np.arange(20)).read_bytes()
    for number in range(1, 500):
        (tmp_path / f"{number}.parquet").write_bytes(data)
    source = open_input([tmp_path])
    assert [[len(one.table) for one in part.blocks(["x"])] for part in source.parts] == [[5000]] * 2


def test_local_parquet_needs_no_heavy_import(days, tmp_path):
    script = f"""
import sys
from gridpeak.storage import inputs, labels, output
with output.Output({str(tmp_path / "out")!r}) as out:
    source = inputs.open_input([{str(days)!r}], out.scratch, filter=["x>10", "date<2026-01-03"])
    to = labels.Destination(out.staging / "labels", out.run, ["x"], source.metadata)
    with labels.LabelWriter(to, 0) as writer:
        for block in source.parts[0].blocks(["x", "date"]):
            writer.write(block.table.select(["x"]), block.folder)
    out.commit()
assert not {{"pandas", "pyarrow.dataset"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("n_rows", "row_bytes", "n_parts"),
    [
        (200_000, 30, 1),
        (20_000_000, 30, 24),
        (10**10, 30, 2000),
        (250_000, 3000, 3),
        (100_000_000, 3000, 150),
    ],
)
def test_wide_rows_are_cut_into_parts_by_their_bytes(n_rows, row_bytes, n_parts):
    assert round(n_rows / part_rows(n_rows, n_rows * row_bytes)) == n_parts


@pytest.mark.parametrize(
    "ending",
    ["._COPYING_", ".tmp", ".part", ".crdownload", ".inprogress.3f2a", "_.gstmp", ".6Df3aB1c", "~"],
)
def test_a_file_that_is_still_being_copied_is_skipped(tmp_path, ending):
    put(tmp_path / "a.parquet", x=[1])
    put(tmp_path / "b.parquet.gzip", x=[2])
    put(tmp_path / f"c.parquet{ending}", x=[99])
    assert xs(tmp_path) == xs(tmp_path / "*") == [1, 2]


def test_a_broken_link_is_an_error(days):
    (days / "lost.parquet").symlink_to(days / "nowhere")
    with pytest.raises(InputError, match=r"lost\.parquet"):
        open_input([days])


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("*", [1, 2, 3]), ("*/*.parquet", [2]), ("**/c.parquet", [3]), ("d/?", [3]), ("[a]*", [1])],
)
def test_a_glob_takes_the_files_and_folders_that_match(tmp_path, pattern, expected):
    for x, name in enumerate(["a", "d/b", "d/e/c"], 1):
        put(tmp_path / f"{name}.parquet", x=[x])
    assert xs(tmp_path / pattern) == expected


@pytest.mark.parametrize("inside", ["", "day=1", "*/*.parquet"])
@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_a_folder_in_an_archive_is_read(tmp_path, kind, inside):
    put(tmp_path / "lake/day=1/a.parquet", x=[1])
    archive = shutil.make_archive(tmp_path / "all", kind, tmp_path, "lake")
    assert xs(f"{kind}://lake/{inside}::{archive}", filter=["day=1"]) == [1]


def test_one_name_in_two_archives_is_two_files(tmp_path):
    for x in (1, 2):
        with zipfile.ZipFile(tmp_path / f"{x}.zip", "w") as archive:
            archive.write(put(tmp_path / "rows.parquet", x=[x]), "rows.parquet")
    assert xs(*(f"zip://rows.parquet::{tmp_path}/{x}.zip" for x in (1, 2, 1))) == [1, 2]


@pytest.mark.parametrize(
    ("values", "condition", "expected"),
    [
        (["2026-01-02 00%3A00%3A00.000000", "2026-01-02 05%3A00%3A00.0"], "<=2026-01-02", [0]),
        (["2026-01-02", "2026-01-02T05:00"], "=2026-01-02 05:00:00", [1]),
        (["2026-01-02 00:30:00+0100", "2026-07-02 00:30:00+0200"], ">=2026-01-02", [0, 1]),
        (["2026-01-02 00:30:00+01", "2026-01-02 00:30:00Z"], ">=2026-01-02T00:00Z", [1]),
        (["2026-01-01", "2026-01-02"], "<2026-01-01 12:00", [0]),
        (["2026-01-01", "2026-01-02", "unknown"], "=2026-01-02T00", [1]),
        (["True", "false", "true"], "=true", [0, 2]),
        (["True", "False"], "!=TRUE", [1]),
        (["9", "09", "10"], "<10", [0, 1]),
    ],
)
def test_keys_are_compared_by_what_they_mean(tmp_path, values, condition, expected):
    for x, value in enumerate(values):
        put(tmp_path / f"key={value}/a.parquet", x=[x])
    assert sorted(xs(tmp_path, filter=[f"key{condition}"])) == expected


def test_times_in_a_text_column_are_compared_as_times(tmp_path):
    path = put(tmp_path / "a.parquet", x=[1, 2, 3], at=["2026-01-02 00:00", "2026-01-02T05", None])
    assert xs(path, filter=["at<=2026-01-02"]) == [1]
    with pytest.raises(InputError, match="2026-02-30"):
        xs(put(tmp_path / "b.parquet", x=[1], at=["2026-02-30"]), filter=["at<=2026-01-02"])
