import importlib

from praxis_contracts.fingerprints import code_fingerprint, files_fingerprint


def test_code_is_known_by_its_meaning_and_its_imports(tmp_path, monkeypatch):
    package = tmp_path / "fingerprinted"
    package.mkdir()
    files = {"__init__": "", "main": "from .part import X\n", "part": "X = 1\n", "other": ""}
    for name, text in files.items():
        (package / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("fingerprinted.main")
    before = code_fingerprint(module)
    (package / "part.py").write_text('"""Said anew."""\nX = (1)  # One.\n')
    (package / "other.py").write_text("Y = 2\n")
    assert code_fingerprint(module) == before
    (package / "part.py").write_text("X = 2\n")
    assert code_fingerprint(module) != before


def test_files_are_known_by_content_wherever_they_lie(tmp_path):
    def known(folder, content):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "f").write_text(content)
        return files_fingerprint(tmp_path / folder, [tmp_path / folder / "f"])

    assert known("a", "one") == known("b", "one") != known("c", "two")
