import runpy
from pathlib import Path


def test_the_example_reproduces_the_tables_and_the_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    distances = runpy.run_path(str(Path(__file__).resolve().parents[2] / "examples" / "paper_results.py"))["distances"]
    assert len(distances) == 3 and all(distance < 1e-9 for distance in distances)
    assert (tmp_path / "figure_1.png").read_bytes().startswith(b"\x89PNG")
