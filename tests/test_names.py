"""`import icplib` loads nothing, yet gives every public name to programs and to type checkers."""

import subprocess
import sys

import pytest

import icplib


def test_a_bare_import_is_lazy_and_reaches_the_submodules():
    program = (
        "import sys, icplib; assert 'numpy' not in sys.modules; "
        "print(icplib.sem.Linear.__name__, icplib.plain.__name__)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split() == ["Linear", "icplib.plain"]


def test_every_public_name_loads():
    assert "icp" in dir(icplib)
    assert all(getattr(icplib, name).__name__.endswith(name) for name in dir(icplib))


@pytest.mark.parametrize("name", ["Icp", "no.such", ""])
def test_other_names_are_missing(name):
    assert not hasattr(icplib, name)
