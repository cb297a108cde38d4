import pandas as pd
import pytest

import jgscm


@pytest.mark.parametrize(("name", "read"), [("draws.csv", pd.read_csv), ("draws.parquet", pd.read_parquet)])
def test_a_cstree_is_written_with_its_categories(tmp_path, name, read):
    tree = jgscm.CStree(
        {"sky": ["sun", "rain"], "drops": [7, 0]},
        {"drops": [{"sky": "sun"}, {"sky": "rain"}]},
        {"sky": [0.5, 0.5], "drops": [[0, 1], [1, 0]]},
    )
    jgscm.write_draws(tree, 0, 16, tmp_path / name)
    assert set(read(tmp_path / name).itertuples(False, None)) == {("SOLVED", "sun", 0), ("SOLVED", "rain", 7)}
