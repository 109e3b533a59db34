import bz2
import csv
import gzip
import io
import lzma

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocol.limits import MAX_CELL_BYTES, MAX_COLUMNS
from protocol.messages.columns import TableOptions
from site_node.tables.declared import read_declared
from tests.tables.contents import ids, read, refusal

pytestmark = pytest.mark.usefixtures("each_path")

CLEAN = "city,size,count\nZürich,1.5,3\nBern,-2.25,1200\nGenève,,7\n"
TABLE = {"city": ["Zürich", "Bern", "Genève"], "size": [1.5, -2.25, None], "count": [3, 1200, 7]}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAME = {
    "clean": CLEAN,
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("-2.25", '"-2,25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",,", ",NA,").replace(",", " "),
    "aligned": "  " + CLEAN.replace(",,", ",?,").replace(",", " \t  ").replace("\n", " \n  "),
    "padded": CLEAN.replace(",", " , "),
    "quoted": '"' + CLEAN[:-1].replace(",", '", "').replace("\n", '"\n"') + '"',
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "title": "Sizes, by city\n\n" + EUROPEAN,
    "padded title": "Report 2024,,\n,,\n" + CLEAN,
    "export details": "Exported,2024-01-02,\nRows,3,\n\n" + CLEAN,
    "group names": "Where,What,\n" + CLEAN,
    "remarks": "# made by, and, for\n" + CLEAN.replace("Bern", "# checked\nBern"),
    "a remark as wide as the table": CLEAN.replace("Bern", "# checked, by, Ann\nBern"),
    "a remark of as many words": CLEAN.replace(",,", ",NA,")
    .replace(",", " ")
    .replace("Bern", "## batch 2\nBern"),
    "commas after semicolons": EUROPEAN.replace("\n", ";;,,\n").replace("3;;,,", "3;;") + ";;;;,,,\n" * 9,
    "semicolons after commas": CLEAN.replace("\n", ";;\n") + ";;\n",
    "header as a remark": "# " + CLEAN,
    "stated separator": "sep=;\n" + EUROPEAN,
    "blank rows": "\n\n" + CLEAN.replace("Bern", "\n  \n,,\nBern") + ",,\n\n",
    "empty last columns": CLEAN.replace("\n", ",,\n"),
    "empty first column": "," + CLEAN[:-1].replace("\n", "\n,"),
    "separator ends the rows only": CLEAN.replace("\n", ",\n").replace("count,", "count"),
    "separator ends the header only": CLEAN.replace("count", "count,"),
    "split accents": CLEAN.replace("ü", "u\u0308"),
    "UTF-8 BOM": CLEAN.encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode("cp1252")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_reads_as_the_clean_one(saved, form):
    assert read(saved(SAME[form])) == TABLE


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("?,1,a\n2,3,b\n", {"c1": [None, 2], "c2": [1, 3], "c3": ["a", "b"]}),
        ("?,?\n2,3\n", {"c1": [None, 2], "c2": [None, 3]}),
        ("1,?\n2,?\n", {"c1": [1, 2], "c2": [None, None]}),
        ("1,2,\n3,4,\n", {"c1": [1, 3], "c2": [2, 4]}),
        ("1,2,3\n4,5,7\n", {"c1": [1, 4], "c2": [2, 5], "c3": [3, 7]}),
        ("1,5;2,5\n3,5;4,5\n", {"c1": [1.5, 3.5], "c2": [2.5, 4.5]}),
        ("1,5\n2,5\n", {"c1": [1, 2], "c2": [5, 5]}),
        ("Title\n1,2,3\n4,5,6\n", {"c1": [1, 4], "c2": [2, 5], "c3": [3, 6]}),
        ("1,,\n2,3,4\n5,6,7\n", {"c1": [1, 2, 5], "c2": [None, 3, 6], "c3": [None, 4, 7]}),
        ("x,p\ny,p\nx,q\n", {"c1": ["x", "y", "x"], "c2": ["p", "p", "q"]}),
        ("kind,tag\nx,p\ny,p\n", {"kind": ["x", "y"], "tag": ["p", "p"]}),
        ("size\n1,5\n2,5\n3\n", {"size": [1.5, 2.5, 3]}),
        ("body mass\n70\n80\n", {"body mass": [70, 80]}),
        ("name\nAnn Lee\nBo Ek\n", {"name": ["Ann Lee", "Bo Ek"]}),
        ("a b\n1 200\n2 300\n", {"a": [1, 2], "b": [200, 300]}),
        ("# a b\n1.5 2\n3 4\n", {"a": [1.5, 3], "b": [2, 4]}),
        ("#,a\n#1,5\n#2,6\n", {"#": ["#1", "#2"], "a": [5, 6]}),
        (",a\n0,x\n1,y\n", {"c1": [0, 1], "a": ["x", "y"]}),
        ("0,1\n0.5,0.7\n0.1,0.2\n", {"0": [0.5, 0.1], "1": [0.7, 0.2]}),
        ("at,2019,2020,2021\nx,1,5,2\n", {"at": ["x"], "2019": [1], "2020": [5], "2021": [2]}),
        ("name,Na\nx,1\n", {"name": ["x"], "Na": [1]}),
        ('a,b\n"x\n\ny",1\n"say ""z""",2\n', {"a": ["x\n\ny", 'say "z"'], "b": [1, 2]}),
        ('a,b\n12" pipe,1\nnut,2\n', {"a": ['12" pipe', "nut"], "b": [1, 2]}),
        ('a,b\n "x",1\n', {"a": ["x"], "b": [1]}),
        ("a,b\n", {"a": [], "b": []}),
        ("", {}),
        ("\n ,\n", {}),
    ],
)
def test_layouts(saved, text, expected):
    assert read(saved(text)) == expected


def test_options_settle_the_header_and_the_decimal_mark(saved):
    assert read(saved("1,2\n3,4\n"), header=True) == {"1": [3], "2": [4]}
    assert read(saved("a,b\nc,d\n"), header=False) == {"c1": ["a", "c"], "c2": ["b", "d"]}
    assert read(saved("a;b\n1,234;1.234\n"), decimal=",") == {"a": [1.234], "b": [1234]}
    assert read(saved("a;b\n1,234;1.234\n"), decimal=".") == {"a": [1234], "b": [1.234]}
    assert read(saved("1,5\n2,5\n"), decimal=",") == {"c1": [1.5, 2.5]}


ROWS = "".join(f"x,{i}.5,{i % 7}\n" for i in range(300))
LONG = 'Title\n\nk,a,b\n"two\nlines",1,2\n\n' + ROWS  # the next row is on line 307


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (LONG + "x,1\n" + ROWS, ["line 307 has 2 cells", "has 3"]),
        (LONG + "x,1,5,\n" + ROWS, ["line 307 has 4 cells"]),
        (LONG + "#17,1\n" + ROWS, ["line 307 has 2 cells"]),
        (LONG + "End of report\n", ["line 307", "footer"]),
        (LONG + "x,secret,1\n" + ROWS, ["line 307, column a: 'secret'", "--missing", "--text a"]),
        (LONG + "x,1_000,1\n", ["line 307, column a"]),
        (LONG + "x,1,-inf\n", ["line 307, column b", "infinite"]),
        (LONG + "x,1e301,1\n", ["line 307, column a", "1e+300"]),
        (LONG + 'x,1,"2\n' + ROWS, ["line 307 opens a quote"]),
        (LONG + '"x,1,2\ny,1,2\n"z,1,2\n', ["line 307 opens a quote"]),
        (LONG + "k,a,b\n" + ROWS, ["line 307, column a"]),
        (LONG + "Total,45001,899\n", ["line 307 is the total"]),
        (LONG + ",45001,899\n", ["line 307 is the total"]),
        (LONG + "Average,149.5,2.99\n", ["line 307 is the total or average"]),
        (LONG + "Source: secret,,\n", ["line 307 is a note"]),
        ("a,b\n1,2,3\n", ["line 2 has 3 cells"]),
        ("a,b\n1,2,3\n4,5,6\n", ["line 2 has 3 cells"]),
        ("a,b,c\n1,2\n4,5\n", ["line 2 has 2 cells"]),
        ("1,2\n3,4,5\n6,7,8\n", ["line 1 has 2 cells"]),
        ("a,b,\n1,2,\n3,4,5\n", ["line 3 has a value in column 3"]),
        ("a,b\nkg,m\n1,2\n3,4\n", ["line 2, column a", "units"]),
        ("a,b\n5 kg,1\n6 kg,1\n700 g,2\n", ["line 4, column a"]),
        ('a,b\n"1,234",1\n', ["line 2, column a", "--decimal"]),
        ("a;b\n7;1.234\n", ["line 2, column b", "--decimal"]),
        ("a;b\n1,5;1\n2,5;1\n3.5;1\n", ["line 4, column a"]),
        ("secret,2\n1,3\n4,5\n", ["line 1", "--header", "--no-header"]),
        ("a,secret, secret\n1,2,3\n", ["columns 2 and 3 have the same name"]),
        (gzip.compress(ROWS.encode())[:-20], ["cut short"]),
        (bytes(range(256)), ["not text"]),
        (b"PK\x03\x04 not a workbook", ["zip archive"]),
        (b"PAR1\x15 cut short", ["Parquet"]),
        (b"\x93NUMPY cut short", [".npy"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_broken_file_is_refused_with_place_and_remedy(saved, text, words):
    path = saved(text)
    error = refusal(path)
    assert all(word in str(error) for word in [str(path), *words]), error
    assert "secret" not in error.public.lower() and path.name not in error.public


def test_a_last_row_that_only_resembles_a_total_is_data(saved):
    assert read(saved("firm,a\nShell,1\nBP,2\nTotal,7\n"))["a"] == [1, 2, 7]
    assert read(saved("a,b\n1,1\n2,2\n3,3\n"))["a"] == [1, 2, 3]


@pytest.mark.parametrize(
    "words", [("Partial", "Total"), ("Good", "Average"), ("Mean Streets {}", "Total {}")]
)
def test_rows_are_not_taken_for_a_footer_by_chance(saved, words):
    random = np.random.default_rng(0)
    for _ in range(15):
        labels = [word.format(i) for i, word in enumerate(random.choice(words, 30))]
        for values in (random.normal(50, 0.3, (30, 2)).round(1), random.choice([-1, 1], (30, 2))):
            text = "".join(f"{label},{a},{b}\n" for label, (a, b) in zip(labels, values, strict=True))
            assert read(saved("k,a,b\n" + text))["k"] == labels


def test_a_recurring_word_is_no_footer_even_beside_the_sum(saved):
    assert read(saved("k,a\nTotal,1\nPartial,2\nTotal,3\n"))["a"] == [1, 2, 3]
    assert "line 4 is the total" in str(refusal(saved("k,a\nFull,1\nPartial,2\nTotal,3\n")))


def test_whole_rising_numbers_above_decimals_may_be_a_header(saved):
    def file(first):
        width = first.count(",") + 1
        return saved(first + "\n" + "".join(",".join([f"{45 + i}.5"] * width) + "\n" for i in range(10)))

    for first in ("400,410", "400,415,470", "48,50,52", "46,47,49,50,53"):
        assert "--header or --no-header" in str(refusal(file(first)))
        assert list(read(file(first), header=True)) == first.split(",")
    for first in ("410,400", "400,400", "400.0,410.0", "400.5,410", "48,50", "50,999", "46,47,52"):
        assert [column[0] for column in read(file(first)).values()] == list(map(float, first.split(",")))
    assert read(saved("400,410\n" + "5,3\n4,4\n" * 5))["c1"][0] == 400


def test_a_word_in_the_first_row_of_declared_columns_makes_no_header(saved):
    table, misfits = read_declared(saved("oops,?\n1,2\n3,4\n"), TableOptions(), {"c1": None, "c2": None}, ())
    assert (len(table), misfits) == (3, {"c1": {0: "oops"}})


def test_what_comes_late_in_a_file(saved):
    start = "a,b,c\n" + "1,x,\n" * 400
    for encoding in ("utf-8", "cp1252", "utf-16"):
        table = read(saved((start + "1.5,é€,word\n").encode(encoding)))
        assert [column[-2:] for column in table.values()] == [[1, 1.5], ["x", "é€"], [None, "word"]]
    assert read(saved("1,2,\n" * 400 + "1,2,3\n"))["c3"] == [None] * 400 + [3]


def test_ids_keep_their_text_and_ignored_columns_are_not_judged(saved):
    path = saved("Key,a,b\n007,1,1\n9223372036854775809,2,inf\n=1+1,3,x\nNA,4,2\n1.50,5,3\n,6,4\n")
    options = {"id": " key", "ignore": ("B", "absent")}
    assert ids(path, **options) == ["007", "9223372036854775809", "=1+1", "NA", "1.50", None]
    assert read(path, **options) == {"a": [1, 2, 3, 4, 5, 6]}
    assert "no column 'absent' for --id" in str(refusal(path, id="absent"))
    assert "no column 'absent' for --text" in str(refusal(path, text=("absent",)))


def test_limits(saved, monkeypatch):
    monkeypatch.setattr("site_node.tables.formats.files.BLOCK_BYTES", 1 << 22)
    assert "limit is 5,000" in str(refusal(saved("1," * MAX_COLUMNS + "1\n")))
    assert "line 307" in str(refusal(saved(LONG + "x" * (MAX_CELL_BYTES + 1) + ",1,2\n")))
    assert "16 MiB" in str(refusal(saved(gzip.compress(b"x" * (17 << 20), 1))))


words = st.text("abé糞😀 ,;\t\n\"'", max_size=6).map(lambda text: f"w{text}w")
numbers = st.none() | st.floats(-1e300, 1e300) | st.integers(-(10**6), 10**6)


def test_whatever_the_csv_module_writes_reads_back(saved):
    @given(
        st.lists(st.tuples(words, numbers, numbers), max_size=8),
        st.sampled_from(",;\t|"),
        st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        st.sampled_from(["utf-8", "utf-16"]),
    )
    def check(rows, separator, quoting, encoding):
        rows = [("w", 0.5, 1)] * 205 + rows
        out = io.StringIO()
        csv.writer(out, delimiter=separator, quoting=quoting).writerows([("k", "a", "b"), *rows])
        assert list(zip(*read(saved(out.getvalue().encode(encoding))).values(), strict=True)) == rows

    check()


@pytest.mark.parametrize(
    "comment", ["## second batch", "# a b", "#second batch follows", "# 2024 03", "#: x y", "#TODO 3 4"]
)
@pytest.mark.parametrize("row", [0, 60, 300])
def test_a_comment_with_as_many_words_as_there_are_columns(saved, comment, row):
    rows = [f"{i}.5 {i % 7} {i % 11}\n" for i in range(300)]
    commented = saved("".join(["x y z\n", *rows[:row], comment + "\n", *rows[row:]]), "commented.txt")
    assert read(commented) == read(saved("".join(["x y z\n", *rows])))
