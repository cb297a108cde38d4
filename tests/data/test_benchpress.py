import numpy as np
import pytest

from jgscm import Graph
from jgscm.data import read_benchpress, write_benchpress


def read(tmp_path, text):
    (path := tmp_path / "data.csv").write_text(text, encoding="utf-8")
    return read_benchpress(path)


def test_flags_split_the_rows_into_settings(tmp_path):
    settings = read(tmp_path, "\ufeffx,y,z,y\r\n0.3,1.9,-0.2,1\r\n1,2,3,0\r\n4,,6,1\r\n")
    assert [setting.targets for setting in settings] == [("y",), ()]
    assert np.array_equal(settings[0].table["y"], [1.9, np.nan], equal_nan=True)


def test_a_row_of_levels_makes_categories(tmp_path):
    (setting,) = read(tmp_path, "a,b\n2,4\n0,2\n1,0\n")
    codes, categories = setting.table.categories("b")
    assert (codes.tolist(), categories) == ([2, 0], (0, 1, 2, 3))
    assert not read(tmp_path, "a,b\n2,1\n0,2\n1,0\n")[0].table.is_categorical("a")


@pytest.mark.parametrize("text", ["x,y,y\n0.1,1e-30,0\n0.30000000000000004,2.0,1\n", "a,b,a\n2,3,2\n0,2,0\n1,0,1\n"])
def test_writing_undoes_reading(tmp_path, text):
    write_benchpress(read(tmp_path, text), tmp_path / "copy.csv")
    assert (tmp_path / "copy.csv").read_text() == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1 is empty"),
        ("x,y\n", "no rows below"),
        ("x,y\n1,a\n", "'y' holds text"),
        ("x,y\n1,2\n3\n", "fewer cells"),
        ("x,y,y\n1,2,3\n", "must be 0 or 1"),
        ("x,x,y\n1,0,3\n", "variables must come first"),
    ],
)
def test_other_files_are_refused(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_a_name_is_no_formula(tmp_path):
    write_benchpress({"=1+1": [0.5, 1.5], "'-x": [2.5, 0.5]}, path := tmp_path / "data.csv")
    assert path.read_text().startswith("'=1+1,''-x\n")
    assert read_benchpress(path)[0].table.names == ("=1+1", "'-x")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (path := tmp_path / "old.csv").write_text("old")
    with pytest.raises(UnicodeError):
        write_benchpress({"\ud800": [0.5, 1.5]}, path)
    with pytest.raises(UnicodeError):
        Graph([], ["\ud800"]).to_csv(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
