import gzip

import pytest

from gridpeak.storage.inputs import open_input, require_numbers
from gridpeak_algorithms.errors import InputError
from lake import read

PLAIN = "id,name,x,n\n00123,Zoë,1.5,9007199254740993\n#7,NA,-2,4\n"
VALUES = {"id": ["00123", "#7"], "name": ["Zoë", "NA"], "x": [1.5, -2], "n": [2**53 + 1, 4]}


def save(tmp_path, text, name="a.csv"):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return tmp_path / name


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.replace(",", ";"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " , "),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", "\r\n", 1),
        PLAIN.replace("\n", ",\n"),
        PLAIN.replace("\n#", "\n\n  \n#") + ",,,\n",
        PLAIN.replace("Zoë", '"Zoë"').replace("1.5", "+15E-1").strip(),
        "\ufeff" + PLAIN,
        "\n\n" + PLAIN,
    ],
)
def test_dialects_give_the_same_table(tmp_path, text):
    assert read(open_input([save(tmp_path, text)])).to_pydict() == VALUES


def test_a_compressed_file_is_read(tmp_path):
    path = save(tmp_path, gzip.compress(PLAIN.encode()), "a.csv.gz")
    assert read(open_input([path.parent])).to_pydict() == VALUES


def test_codes_stay_text_in_every_file(tmp_path):
    save(tmp_path, "zip,long,x\n12345,1,1\n")
    save(tmp_path, "zip,long,x\n00123,18446744073709551617,n/a\n", "b.csv")
    assert read(open_input([tmp_path])).to_pydict() == {
        "zip": ["12345", "00123"],
        "long": ["1", "18446744073709551617"],
        "x": [1, None],
    }


def test_the_last_row_of_a_long_file_has_a_say(tmp_path):
    body = f'1,2,"{"a, b; " * 10}\nc"\n' * 80_000
    source = open_input([save(tmp_path, f"x,y,note\n{body}\n0.5,two,\n")])
    assert read(source, ["x"])["x"].to_pylist() == [1] * 80_000 + [0.5]
    with pytest.raises(InputError, match=r"line 80003 .* 'two'"):
        require_numbers(source, ["x", "y"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ("1.5,2\n3,4\n", "line 1 .* where a column name belongs"),
        ("x,x\n1,2\n", "two columns 'x'"),
        ("x,y\n1,2\n\n3\n4,5\n", "line 4 .* 1 field"),
        ("x,y\n1,2\n3,4,5\n6,7,8\n9,1,2\n", "line 3 .* 3 field"),
        ("Report\nx,y\n1,2\n", "titles above the header"),
        ("Report,,\n,,\nx,y,z\n1,2,3\n", "titles above the header"),
        ("id,x\na,1\nb,2\nTotal,3\n", "line 4 .* totals"),
        ("x;y\n1;2\n3;4,5\n", "line 3 .* '4,5' in the column 'y'"),
        ('x,y\n"1,234",2\n', "line 2 .* '1,234'"),
        ("x,y\nm,kg\n1,2\n3,4\n", "line 2 .* 'm'"),
        ('x,note\n1,"open\n2,b\n', "quote"),
        ("x,note\n" + "1,a\n" * 5000 + '1,"open\n2,b\n', "line 5002 .* quote"),
        ("x,name\n1,Zoë\n".encode("latin-1"), "UTF-8"),
        ("x,y\n1,2\n".encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_doubtful_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        source = open_input([save(tmp_path, text)])
        require_numbers(source, source.schema.names)
