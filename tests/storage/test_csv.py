import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gridpeak
from gridpeak.storage.inputs import TextStyle, require_numbers
from gridpeak_algorithms.errors import InputError
from lake import open_input, read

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
        "Report\n" + PLAIN,
        "Sales, by region\n\n" + PLAIN.replace(",", ";"),
        "Report,,,\nYear,2026,,\n,,,\n" + PLAIN,
        "# Exported: 2026-01-02\n# Source: shop\n" + PLAIN,
        "sep=;\r\n" + PLAIN.replace(",", ";"),
        PLAIN.replace(",", ";").replace("1.5", "1,5"),
        PLAIN.replace(",", "\t").replace("1.5", "1,5"),
        PLAIN.replace("1.5", '"1,5"'),
        PLAIN.replace("9007199254740993", '"9,007,199,254,740,993"'),
    ],
)
def test_dialects_give_the_same_table(tmp_path, text):
    assert read(open_input([save(tmp_path, text)])).to_pydict() == VALUES


@pytest.mark.parametrize(("ending", "codec"), [("gz", "gzip"), ("bz2", "bz2"), ("zst", "zstd")])
def test_a_compressed_file_is_read(tmp_path, ending, codec):
    path = tmp_path / f"a.csv.{ending}"
    with pa.output_stream(path, codec) as file:
        file.write(PLAIN.encode())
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
    with pytest.raises(InputError, match=r"line 160003 .* 'two'"):
        require_numbers(source, ["x", "y"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ("1.5,2\n3,4\n", "line 1 .* is no header"),
        ("x,x\n1,2\n", "two columns 'x'"),
        ("x,y\n1,2\n\n3\n4,5\n", "line 4 .* 1 field"),
        ("x,y\n1,2\n3,4,5\n6,7,8\n9,1,2\n", "line 3 .* 3 field"),
        ("x;y\n1;990\n2;1.060\n", "line 3 .* '1.060' .* --decimal"),
        ("x\ty\n1\t990\n2\t1.060\n", "line 3 .* '1.060' .* --decimal"),
        ('x\ts\n1\t"open\n2\tok\n3\tclose"\n4\tok\n', "line 2 .* --quoting none"),
        ("id,x\na,1\nb,2\nTotal,3\n", "line 4 .* totals"),
        ("x;y\n1;2.5\n3;4,5\n", "line 3 .* '4,5' in the column 'y'"),
        ('x,y\n"1,234",2\n', "line 2 .* '1,234'"),
        ("x,y\nm,kg\n1,2\n3,4\n", "line 2 .* 'm'"),
        ('x,note\n1,"open\n2,b\n', "quote"),
        ("x,note\n" + "1,a\n" * 5000 + '1,"open\n2,b\n', "line 5003 .* quote"),
        ("x,name\n1,Zoë\n".encode("latin-1"), "UTF-8 .* --encoding"),
        ("x,y\n1,2\n".encode("utf-16"), "UTF-8 .* --encoding"),
        ("x,y\n1,2\n".encode("utf-16-le"), "--encoding"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_doubtful_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        source = open_input([save(tmp_path, text)])
        require_numbers(source, source.schema.names)


@pytest.mark.parametrize(
    ("text", "style", "expected"),
    [
        ("x;y\n990;1\n1.060;2\n", {"decimal": ","}, [990, 1060]),
        ("x;y\n990;1\n1.060;2\n", {"decimal": "."}, [990, 1.06]),
        ("x;y\n990;1,5\n1.060;2\n", {}, [990, 1060]),
        ("x;y\n990;1.5\n1.060;2\n", {}, [990, 1.06]),
        ("x,y\n990,1\n1.060,2\n", {}, [990, 1.06]),
        ("x\ty\n52.520\t1\n48.137\t2\n", {}, [52.52, 48.137]),
        ("x;y\n1.234,5;1,5\n1\u00a0234,5;2,5\n", {}, [1234.5, 1234.5]),
        ("x;y\n0,5;0,2\n1,5;1,2\n2,5;2,2\n", {}, [0.5, 1.5, 2.5]),
        (f"x,y\n{2**63 - 1},1\n", {}, [2**63 - 1]),
        (f"x,y\n{2**63},1\n", {}, [str(2**63)]),
        (",x\na,1\nb,NA\n", {}, [1, None]),
        ('x,y\n"say \\"hi\\", now",1\n', {}, ['say "hi", now']),
        ("x,y\n" + "a,1\n" * 30_000 + '"\\"b\\"",2\n', {}, ["a"] * 30_000 + ['"b"']),
        ('x,y\n"C:\\dir\\",1\n"a ""b""",2\n', {}, ["C:\\dir\\", 'a "b"']),
        ('x\ty\n"open\t1\n"Hi" he said\t2\n', {}, ['"open', '"Hi" he said']),
        ('x\ty\n"open\t1\nclose"\t2\n', {"quoting": "none"}, ['"open', 'close"']),
        ('x\ty\n"open\t1\nclose"\t2\n', {"quoting": "standard"}, ["open\t1\nclose"]),
        ("x,y\nZoë €,1\n".encode("cp1252"), {"encoding": "cp1252"}, ["Zoë €"]),
        ("x,y\nZoë,1\n".encode("utf-16"), {"encoding": "utf-16"}, ["Zoë"]),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_cells_are_read_as_the_file_or_an_option_says(tmp_path, text, style, expected):
    source = open_input([save(tmp_path, text)], style=TextStyle(**style))
    assert read(source)["x"].to_pylist() == expected


def test_the_letter_case_of_a_header_changes_nothing(tmp_path):
    rows = "".join(f"{i},{i % 2 * 50}.5,{i}\n" for i in range(40))
    options = {"features": "x,y", "id": "id", "filter": "y>0", "quiet": True, "report": False}
    results = []
    for name, header in ("clean", "id,x,y\n"), ("loud", "ID,X,Y\n"):
        result = gridpeak.run(save(tmp_path, header + rows), tmp_path / name, **options)
        results.append(pq.read_table(result.labels_path))
    again = gridpeak.predict(tmp_path / "clean", tmp_path / "a.csv", tmp_path / "p", filter="y>0")
    assert results[0] == results[1] == pq.read_table(again.labels_path)


def test_a_column_name_stays_text(tmp_path):
    name = "a\"'); DROP TABLE cells; --"
    path = save(tmp_path, 'x,"{}"\n1,2\n'.format(name.replace('"', '""')), "it's [1].csv")
    assert read(open_input([path])).to_pydict() == {"x": [1], name: [2]}
