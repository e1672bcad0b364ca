"""Polars parses long, regular files. It must never change what the careful parser would read."""

import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lowloss as ll
from lowloss.readers import delimited, json_text, parsing

WIDE = "time,a,b\n" + "".join(f"2024-01-01 00:{i // 60:02}:{i % 60:02},0.5,1\n" for i in range(110))
LONG = "option,loss,note\n" + 'a,0,\nb,1,"x,y"\n' * 55
OBJECTS = '{"a": 0.5, "b": 1}\n' * 9
REQUESTS = (
    '{"option": "a", "loss": 0, "more": {"x": null}}\n{"option":"b","loss":1,"more":null}\n' * 3
)
LATER = "2024-01-02 00:00:00"


def result(text, **settings):
    try:
        table = ll.read_table(io.StringIO(text), **settings)
    except ll.LowlossError as error:
        return str(error)
    return table.options, str(table.values.tolist()), str(table.times), table.notes


def both(text, **settings):
    """What is read, which must not depend on the parser, and whether Polars' reading was kept."""
    kept = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_text, "HEAD_BYTES", 100)
        for module in (delimited, json_text):
            regular = module._regular
            patch.setattr(module, "_regular", lambda *a, f=regular: kept.append(f(*a)) or kept[-1])
        quick = result(text, **settings)
        for module in (delimited, json_text):
            patch.setattr(module, "_regular", lambda *_: None)
        assert quick == result(text, **settings)
    return quick, any(each is not None for each in kept)


@pytest.mark.parametrize(
    "text",
    [
        *(WIDE, f"Title\n\n{WIDE}\n", f"{WIDE}{LATER},NA,\n", f"{WIDE}time,a,b\n", LONG),
        *(OBJECTS, f"{OBJECTS}\n", OBJECTS + '{"a": true}', OBJECTS + '{"c": 0}', REQUESTS),
    ],
    ids=range(10),
)
def test_polars_reads_regular_files(text):
    read, by_polars = both(text)
    assert by_polars
    assert not isinstance(read, str)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{WIDE}{LATER},0\n", "line 112: the row has 2 cells"),
        (f"{WIDE}{LATER},0,0,1\n", "line 112: the row has 4 cells"),
        (f"{WIDE}\n{LATER},800,0\n", "line 113, column 'a': 800 is outside"),
        (f'{LONG}a,0,"\n"\nb,7,\n', "line 114, column 'loss'"),
        (OBJECTS + '{"a": 0, "a": 1}', "line 10: the key 'a' is repeated"),
        (OBJECTS + '\n{"a": 7}', "line 11, column 'a'"),
        (REQUESTS + '{"option": "\\ud83d"}', "half of a character"),
    ],
    ids=range(7),
)
def test_a_late_fault_is_found_with_its_line(text, cause):
    assert cause in both(text)[0]


def test_numbers_that_name_options_stay_as_written():
    assert both("arm,loss\n" + "1.1,0\n" * 110 + "1.10,1\n", option_column="arm")[0][0] == (
        "1.1",
        "1.10",
    )
    assert both("arm,loss\n" + "7,0\n" * 110 + "07,1\n")[0][0] == ("7", "07")


COMMAS = "a;b\n" + "0,5;2\n" * 110


@pytest.mark.parametrize(
    ("text", "last"),
    [
        (COMMAS + "1,25;3\n", [1.25, 3]),
        (COMMAS + "1.250;1.250,5\n", [1250, 1250.5]),
        (COMMAS.replace(",", ".") + "1.250;1,250\n", [1.25, 1250]),
        ("a,b\n0.5,NA\n" + '0.5,"1,250"\n' * 110, [0.5, 1250]),
    ],
    ids=range(4),
)
def test_the_first_cells_show_the_decimal_mark_for_all(text, last):
    (_, values, *_), by_polars = both(text, range=(0, 2000), only=["a", "b"])
    assert by_polars
    assert values.endswith(f"{[x / 2000 for x in last]}]")


def test_whole_numbers_show_no_decimal_mark():
    text = "a;b\n" + "1;2\n" * 110 + "1.250;3\n"
    assert "ambiguous" in both(text, range=(0, 2000), only=["a", "b"])[0]


def test_a_condition_sees_numbers_as_they_were_written():
    log = "option,version,loss\n" + "a,1.10,0.5\nb,1.10,0.5\nc,1.1,0.5\n" * 40
    assert both(log, where="Version like '%10'")[0][0] == ("a", "b")
    wide = "a,b\n" + "200,500\n" * 110
    assert both(wide, failure="value like '%500'")[0][1].endswith("[0.0, 1.0]]")


@pytest.mark.parametrize("sought", [b"\n", b'":', b'": null'])
def test_bytes_are_counted_across_pieces(sought, monkeypatch):
    monkeypatch.setattr(parsing, "_PIECE", 5)
    text = b'{"a": null, "bc":1}\n' * 7 + sought
    for start in (0, 4, len(text) - 1, len(text)):
        assert parsing.occurrences(text, sought, start) == text.count(sought, start)


PIECES = [
    "0",
    "1",
    "0.5",
    ",",
    ",",
    '"',
    '""',
    " ",
    "\n",
    "a",
    "#",
    "NA",
    "\t",
    LATER + ",",
    "b,",
    ";",
]


@settings(max_examples=50)
@given(st.sampled_from([WIDE, LONG, COMMAS]), st.lists(st.sampled_from(PIECES), max_size=9))
def test_any_ending_of_a_csv_file(start, pieces):
    both(start + "".join(pieces))


VALUES = [0, 0.25, None, True, "a", "1", "", ":", 'a": null', "\\", "é😀", ["x"], {"x": '"\\'}]


@settings(max_examples=50)
@given(
    st.sampled_from([OBJECTS, REQUESTS]),
    st.dictionaries(st.sampled_from(["a", "option", "loss", "more"]), st.sampled_from(VALUES)),
)
def test_any_ending_of_json_lines(start, last):
    # A key that comes late and is only ever null has no column.
    both(start + json.dumps({k: v for k, v in last.items() if v is not None or f'"{k}":' in start}))
