"""The examples in docstrings run as written. Those of the GNU Radio block need its Python, and are not among them."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

PACKAGES = ("unsmear", "unsmear_service", "unsmear_client", "unsmear_cli")


def modules_with_examples():
    for package in PACKAGES:
        folder = Path(import_module(package).__file__).parent
        for file in sorted(folder.rglob("*.py")):
            if ">>> " in file.read_text():
                yield ".".join(file.relative_to(folder.parent).with_suffix("").parts).removesuffix(".__init__")


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(import_module(name), verbose=False)
    assert attempted and not failed
