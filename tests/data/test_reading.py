import gzip

import jax.numpy as jnp
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from jgscm import Table, read_table
from tests.shared_data import SHARED, needs_shared

CLEAN = "dose,größe,group\n0.5,1200,a\n-1.25,3,b\n2,40,a\n"
FRAME = pd.DataFrame({"dose": [0.5, -1.25, 2], "größe": [1200, 3, 40], "group": ["a", "b", "a"]})


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (path := tmp_path / "data.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_table(path, **options)

    return read


def summary(settings):
    return [(len(setting.table), setting.targets) for setting in settings]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        *(CLEAN.replace(",", mark) for mark in ("\t", ";", "|", " , ", "   ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",\n", "\n,,\n")),
        *(top + CLEAN for top in ("\ufeff", "Trial 3\n", "Trial 3,,\n,,\n", "By,Ana\nOn,4 May\n", "sep=,\n")),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("1200", '"1,200"').replace("-", "−").replace("ö", "o\u0308"),
        CLEAN.replace("1200", "1.2e3").replace("40", "40.0"),
        *(CLEAN + foot for foot in ("\nSum,1243,\n", "Mean,414.3,\nSD,681,\n")),
        FRAME.to_csv(),
        FRAME.to_csv() + "Total,1.25,1243,\n",
        FRAME.to_csv(index_label="Unnamed: 0"),
        FRAME.to_csv(index_label="index"),
        FRAME.set_axis([7, 2, 5]).to_csv(),
        FRAME.set_axis([1, 2, 3]).to_csv(index_label=False, sep=" "),
    ],
)
def test_forms_of_one_table(read, text):
    assert_frame_equal(read(text), FRAME)


def test_other_formats(tmp_path, read):
    (tmp_path / "a.TSV.gz").write_bytes(gzip.compress(CLEAN.replace(",", "\t").encode()))
    FRAME.set_axis([7, 2, 5]).to_parquet(tmp_path / "a.parquet")
    FRAME.to_excel(tmp_path / "a.xlsx", startrow=2, startcol=1)
    for name in ("a.TSV.gz", "a.parquet", "a.xlsx"):
        assert_frame_equal(read_table(tmp_path / name), FRAME)
    assert_frame_equal(read(CLEAN.encode("cp1252"), encoding="cp1252"), FRAME)


def test_a_workbook_with_two_sheets_and_numbers_typed_as_text(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["notes"])
    sheet = book.create_sheet("data")
    for row in (["Title"], ["x", "y"], [1.234, "1,5"], [2.345]):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    expected = pd.DataFrame({"x": [1.234, 2.345], "y": [1.5, np.nan]})
    assert_frame_equal(read_table(tmp_path / "a.xlsx"), expected)
    book.copy_worksheet(sheet)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match="'data', 'data Copy'"):
        read_table(tmp_path / "a.xlsx")
    assert_frame_equal(read_table(tmp_path / "a.xlsx", sheet="data"), expected)


def test_doubles_keep_every_digit(read):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 2)) * [1e-30, 1e9], columns=["0", "1"])
    assert_frame_equal(read(frame.to_csv(index=False)), frame, check_exact=True)


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}])
def test_sums_need_no_label(read, options):
    frame = pd.DataFrame(np.random.default_rng(0).normal([0, 3, -40], size=(50, 3)), columns=[*"xyz"]).round(2)
    assert_frame_equal(read(pd.concat([frame, frame.sum().to_frame().T]).to_csv(index=False, **options)), frame)


@pytest.mark.parametrize(
    ("foot", "rows"),
    [
        ("Mean,7.02,20\nSE,0.012,5.8\n", 3),
        ("Mean,7,20\nStd. Dev.,0.02,10\n", 3),
        ("Total,21.06,60\nSource: the lab,,\n", 3),
        ("Total,21.06,60\nTotal,42.12,120\n", 3),
        ("N,3,3\n", 3),
        ("N,7.01,21\n", 4),
        ("Max,7.02,20\n", 4),
        ("SD,7.02,20\n", 4),
    ],
)
def test_a_last_row_is_a_summary_only_if_it_is_what_its_label_says(read, foot, rows):
    assert len(read("sample,pH,yield\nK,7.00,10\nL,7.02,20\nM,7.04,30\n" + foot)) == rows


def test_data_is_not_taken_for_layout(read):
    assert len(read("dose,y\n" + "".join(f"{2**k},{3 * 2**k}\n" for k in range(12)))) == 12
    assert len(read("grade,x\ngood,1\npoor,2\naverage,7\n")) == len(read("kind,x\ntotal,1\npart,2\ntotal,3\n")) == 3
    assert read("time,x\n1,None\n2,-\n3,Na\n").to_dict("list") == {"time": [1, 2, 3], "x": ["None", "-", "Na"]}
    assert list(read("kids,x\n1,+\n2,-\n3+,-\n").kids) == ["1", "2", "3+"]
    counts = pd.DataFrame({"a": range(60, -1, -2), "b": range(90, -1, -3)})
    assert_frame_equal(read(counts.to_csv(index=False)), counts)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("x,y\n", "no rows below"),
        ("x;y\n1,234;2\n", "line 2 has '1,234' under 'x', where the mark may part decimals or thousands"),
        ("x,y\n1.5,2\n#DIV/0!,3\n", "line 3 has '#DIV/0!' under 'x'"),
        ("x,y\nmg,kg\n1.5,2.5\n", "line 2 has 'mg' under 'x'"),
        ("1.5,2\n3,4\n", "line 1 should name the columns"),
        ("no,yes\nyes,yes\nno,no\n", "line 1 should name the columns"),
        ("x,y\n1,2\n3\n", "line 3 has fewer cells"),
        ("x,y\n1,2\n3,4,5\n", "line 3 has more cells"),
        ("x,y\nno,a\nno,b,checked\nno,a\n", "line 3 has more cells"),
        ("x,y\n1,2\n\na,b,c\n3,4,5\n", "line 4 has more cells"),
        ('x,y\n1,"a\n2,b\n', "line 2 opens a quote"),
        ("n,x\na,1\nb,2\nTotal,7\n", "line 4 is labelled 'Total', but is not the sum"),
        ("x,,z\n1,2,3\n", "column 2 has values but no name"),
        ("x,x\n1,2\n3,4\n", "two columns are named 'x'"),
        (CLEAN.encode("cp1252"), "line 1 is not utf-8"),
    ],
)
def test_messages_name_the_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.csv.gz"])
def test_damaged_files(tmp_path, name):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
        read_table(tmp_path / name)


def test_options_settle_what_is_ambiguous(read):
    assert [read("x;y\n1,234;2\n", decimal=mark).x[0] for mark in ",."] == [1.234, 1234]
    assert list(read("a,b\n400.5,410.5\n1,2\n", header=2)) == ["400.5", "410.5"]
    frame = read("x,y,z\n1,,0.5\n2,1,oops\n", columns=["y", "x"], drop_missing=True, categorical=["x"])
    assert frame.to_dict("list") == {"y": [1], "x": [2]} and frame.x.dtype == "category"


def test_settings_from_labels_flags_files_and_benchpress(read, tmp_path):
    text = "x,y,arm\n.1,.2,control\n.3,.4,x+y\n.5,.6,drug\n.7,.8,control\n.9,.1,\n"
    found = read(text, condition="arm", targets={"drug": ["y"]}, kind="soft")
    assert summary(found) == [(2, ()), (1, ("x", "y")), (1, ("y",)), (1, ())] and found[1].kind == "soft"
    assert found[0].table.numbers().tolist() == [[0.1, 0.2], [0.7, 0.8]]
    with pytest.raises(ValueError, match="'drug' names no variable"):
        read(text, condition="arm")
    with pytest.raises(ValueError, match="No row has the condition 'durg'"):
        read(text, condition="arm", targets={"drug": [], "durg": ["y"]})
    flagged = read("x,y,a,b\n.1,.2,0,0\n.3,.4,1,0\n.5,.6,1,1\n", targets={"a": ["x"], "b": None})
    assert summary(flagged) == [(1, ()), (1, ("x",)), (1, None)] and flagged[0].table.names == ("x", "y")
    assert summary(read("x;y;y\n0,1;2;0\n0,3;4;1\n")) == [(1, ()), (1, ("y",))]
    (coded,) = read("a,b\n2,3\n" + "0,2\n1,0\n" * 15)
    assert len(coded.table) == 30 and coded.table.categories("b")[1] == (0, 1, 2)
    files = [tmp_path / "free.csv", tmp_path / "held.csv"]
    for file in files:
        FRAME.to_csv(file)
    assert summary(read_table(files, targets={files[1]: ["dose"]})) == [(3, ()), (3, ("dose",))]


def test_tables_of_other_libraries():
    for source in (pa.table({"0": [1.0], "1": [2.0]}), jnp.array([[1.0, 2.0]]), np.array([[1, 2]])):
        assert Table(source).numbers(["1", "0"]).tolist() == [[2, 1]]


@needs_shared
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("tables/winequality-red.csv", {"sep": ";"}),
        ("tables/Data_Cortex_Nuclear.csv", {"sep": ";", "decimal": ","}),
        ("sachs/sachs.tsv", {"sep": "\t"}),
    ],
)
def test_public_tables_load_as_they_are(name, options):
    assert_frame_equal(read_table(SHARED / name), pd.read_csv(SHARED / name, **options))
