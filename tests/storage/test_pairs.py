import csv
import random

import pyarrow as pa
import pytest

from gridpeak.storage import pairs
from gridpeak.storage.location import Location
from gridpeak_algorithms.errors import InputError
from lake import put

TEXT = b"Type,a,b,note\nmust-link,9007199254740993,00123,x\n,5,6,unanswered\nCannot Link, 7 ,NA,\n"


def load(path, data=None):
    if data is not None:
        path.write_bytes(data)
    a, b, must = pairs.read_constraints(Location.of(path))
    return list(zip(a.to_pylist(), b.to_pylist(), must.tolist(), strict=True))


@pytest.fixture
def parquet(tmp_path):
    kinds = pa.array(["must-link", None, "cannot-link"]).dictionary_encode()
    return put(tmp_path / "c.parquet", a=[2**53 + 1, 5, 7], b=["00123", "6", "NA"], type=kinds)


def test_ids_are_exact_and_unanswered_lines_are_skipped(tmp_path, parquet):
    expected = [(str(2**53 + 1), "00123", True), ("7", "NA", False)]
    assert load(tmp_path / "c.csv", TEXT) == load(parquet) == expected


def test_a_header_alone_holds_no_constraints(tmp_path):
    assert load(tmp_path / "c.csv", b"a,b,type\n") == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"a,b,type\n1,2,must-link\n\n3,4,maybe\n", "line 4 .* 'maybe'"),
        (b"a,b,type\n1,,must-link\n", "line 2 .* lacks an id"),
        (b"a,b,type\n1,2\n", "line 2 .* 2 field"),
        (b"from,to,type\n1,2,must-link\n", "a, b and type"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "c.csv", text)


def test_too_many_constraints_are_refused(tmp_path, parquet, monkeypatch):
    monkeypatch.setattr(pairs, "MAX_CONSTRAINTS", 2)
    for path, data in ((parquet, None), (tmp_path / "c.csv", TEXT)):
        with pytest.raises(InputError, match="over 2 constraints"):
            load(path, data)


def test_suggested_ids_are_inert_in_a_spreadsheet_and_read_back_exactly(tmp_path):
    risky = ["=1+1", "@A1", "+1", "-1", "\t=1", "00123", str(2**53 + 1), "1e5", "MAR1", "true"]
    risky += ["1-2", "'x'", " x ", "", 'a,"b"', "a\nb", "a\rb"]
    ids = [*risky, "12", "user_7"]
    with (tmp_path / "c.csv").open("w", newline="") as file:
        pairs.write_pairs(file, ids, ids[::-1], [0.5] * len(ids))
    with (tmp_path / "c.csv").open(newline="") as file:
        shown = [row["a"] for row in csv.DictReader(file)]
    assert shown == [*(f"'{one}'" for one in risky), "12", "user_7"]
    answered = (tmp_path / "c.csv").read_bytes().replace(b",,0.5", b",must-link,0.5")
    assert load(tmp_path / "c.csv", answered) == [
        (a, b, True) for a, b in zip(ids, ids[::-1], strict=True)
    ]


@pytest.mark.parametrize(("name", "n_trials"), [("c.csv", 60), ("c.parquet", 400)])
def test_damaged_files_give_only_one_line_input_errors(tmp_path, parquet, name, n_trials):
    rng, refused = random.Random(0), 0
    original = TEXT if name == "c.csv" else parquet.read_bytes()
    for _ in range(n_trials):
        data = bytearray(original)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data))
            data[at : at + rng.choice([1, 1, 1, 9])] = [
                rng.choice([*b'",;\n\0', rng.randrange(256)])
            ]
        try:
            assert all(None not in pair for pair in load(tmp_path / name, data))
        except InputError as error:
            assert len(str(error).splitlines()) == 1
            refused += 1
    assert 0 < refused < n_trials
