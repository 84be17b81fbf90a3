import doctest
import importlib
import pkgutil
import shutil
import subprocess
import sys
import zipfile

import pytest
from conftest import ROOT

import waferfold

MODULES = [module.name for module in pkgutil.walk_packages(waferfold.__path__, "waferfold.")]


def test_the_wheel_holds_every_module_and_data_file(tmp_path):
    litter = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
    copy = shutil.copytree(ROOT, tmp_path / "copy", symlinks=True, ignore=litter)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, copy]
    subprocess.run(build, check=True, capture_output=True)
    packed = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    source = shutil.copytree(ROOT / "src", tmp_path / "src", ignore=litter)  # follows the links
    expected = {path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()}
    assert {name for name in packed if ".dist-info" not in name} == expected


def test_every_public_name_resolves_and_none_is_a_module():
    for name in set(waferfold.__all__) - {"symbols"}:
        assert getattr(waferfold, name).__name__ == name
        assert f"waferfold.{name}" not in MODULES


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert doctest.testmod(importlib.import_module(name)).failed == 0
