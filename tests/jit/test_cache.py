import inspect
import logging
import os
import re
import subprocess
import sys
import textwrap
from collections import namedtuple
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest

import imgcomp
from imgcomp.jit import vectors as v
from imgcomp.jit.cache import KernelCache
from imgcomp.jit.decorators import kernel
from imgcomp.jit.digest import code_digest
from imgcomp.jit.pinned import PinnedType


def successor(value):
    return value + 1


@pytest.fixture
def folder(monkeypatch, tmp_path):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    return tmp_path / "kernels"


def was_loaded(argument=2):
    """Call a fresh kernel, as a new process would."""
    fresh = kernel(successor)
    assert fresh(argument) == argument + 1
    return bool(fresh.stats.cache_hits)


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize("damage", [flip_a_bit, lambda data: b"", lambda data: data[:-1]])
def test_a_damaged_entry_is_compiled_again_and_replaced(folder, damage):
    assert [was_loaded(), was_loaded()] == [False, True]
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [was_loaded(), was_loaded()] == [False, True]


def test_a_sound_entry_under_another_name_is_refused(folder):
    assert [was_loaded(2), was_loaded(2.5)] == [False, False]
    first, second = folder.iterdir()
    contents = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(contents)
    assert [was_loaded(2), was_loaded(2.5)] == [False, False]


def test_settings_that_change_the_code_have_entries_of_their_own(folder, monkeypatch):
    assert not was_loaded()
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 77)
    assert was_loaded()
    monkeypatch.setattr("numba.config.BOUNDSCHECK", not numba.config.BOUNDSCHECK)
    assert not was_loaded()


def test_a_cache_that_cannot_be_written_costs_only_time(folder, caplog):
    folder.write_bytes(b"a file where the folder should be")
    imgcomp.jit.cache._tell.cache_clear()
    with caplog.at_level(logging.INFO, "imgcomp"):
        assert [was_loaded(), was_loaded()] == [False, False]
    assert "NUMBA_CACHE_DIR" in caplog.text
    assert not list(Path(__file__).parent.glob("__pycache__/*.nb?"))


@pytest.mark.parametrize("name", ["_rebuild", "_reduce"])
def test_a_numba_without_the_private_names_still_runs_kernels(folder, monkeypatch, name):
    monkeypatch.delattr(numba.core.compiler.CompileResult, name)
    assert [was_loaded(), was_loaded()] == [False, False]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("self._cache.load_overload(sig, self.targetctx", "self._cache.load_overload(sig"),
        ("self._cache.save_overload(sig, cres", "self._cache.save_overload(sig, cres, more=1"),
        ("self._cache.load_overload(", "self._cache.fetch("),
        ("self._cache.save_overload(", "self._cache.fetch("),
        ("self._cache.", "NullCache()."),
    ],
)
def test_a_numba_that_uses_its_cache_otherwise_still_runs_kernels(folder, monkeypatch, old, new):
    dispatchers = numba.core.dispatcher
    source, changed = textwrap.dedent(inspect.getsource(dispatchers.Dispatcher.compile)), {}
    assert old in source
    exec(source.replace(old, new), vars(dispatchers), changed)
    monkeypatch.setattr(dispatchers.Dispatcher, "compile", changed["compile"])
    monkeypatch.setattr(dispatchers.NullCache, "fetch", lambda *_: None, raising=False)
    assert [was_loaded(), was_loaded()] == [False, False]


def test_a_dispatcher_without_a_cache_is_left_alone():
    dispatcher = SimpleNamespace()
    KernelCache.serve(dispatcher)
    assert not vars(dispatcher)


def test_a_numba_that_does_not_name_the_cpu_still_runs_vectors(folder, monkeypatch):
    def squares(values):
        return v.total(v.pair_products(v.load(values, 0, 16), v.load(values, 0, 16)))

    monkeypatch.delattr(numba.core.codegen.CPUCodegen, "magic_tuple")
    assert kernel(squares)(np.arange(16, dtype=np.int16)) == 1240


def test_closures_are_not_cached(folder):
    def adder(amount):
        return kernel(lambda value: value + amount)

    assert (adder(1)(2), adder(5)(2)) == (3, 7) and not folder.exists()


def test_the_order_of_a_named_tuples_fields_is_part_of_the_key():
    pairs = [namedtuple("Pair", fields)(1, 2.0) for fields in ("first second", "second first")]
    kinds = [numba.typeof(pair) for pair in pairs]
    assert code_digest(kinds[0]) != code_digest(kinds[1])
    assert code_digest(PinnedType(kinds[0])) != code_digest(PinnedType(kinds[1]))


PACKAGE = {
    "__init__": "from .leaf import (\n    TABLE,\n    helper as renamed,\n)",
    "leaf": """
import enum, typing, numba, numpy
from numba.extending import intrinsic
from imgcomp.jit.decorators import inline
from imgcomp.jit.vectors import minimum as choose
TABLE = numpy.arange(5000) * 11
SHIFT, UNUSED = 12, 13
class Mode(enum.IntEnum):
    FAST = 14
class Pair(typing.NamedTuple):
    first: int
    second: int = 15
@intrinsic
def constant(typing):
    return numba.int64(), lambda context, *_: context.get_constant(numba.int64, 19)
add = inline(lambda value: value + 16 + constant())
@inline
def helper(value, bias=17):
    return choose(add(value), bias) + Mode.FAST + Pair(1).second + 18
""",
    "top": """
import digested.leaf
from digested import TABLE, renamed
from imgcomp.jit.decorators import kernel
@kernel
def entry(value):
    def nested():
        return renamed(TABLE[value])
    return nested() >> digested.leaf.SHIFT
""",
}


@pytest.fixture
def digest_after(tmp_path_factory, monkeypatch):
    def digest_after(old, new):
        root = tmp_path_factory.mktemp("checkout")
        (root / "digested").mkdir()
        for name, text in PACKAGE.items():
            (root / "digested" / f"{name}.py").write_text(text.replace(old, new))
        monkeypatch.syspath_prepend(root)
        digest = code_digest(import_module("digested.top").entry)
        for name in ("digested", "digested.leaf", "digested.top"):
            del sys.modules[name]
        return digest

    return digest_after


def test_the_digest_sees_every_edit_that_reaches_a_kernel_and_no_other(digest_after):
    edits = [(str(number), "99") for number in (11, 12, 14, 15, 16, 17, 18, 19)]
    edits += [("minimum", "maximum"), ("@inline", "@numba.njit"), (">>", "<<")]
    before = digest_after("", "")
    assert before not in [digest_after(*edit) for edit in edits]
    assert digest_after("13", "99") == digest_after("\n@", "\n# moved down\n@") == before


LIST_DIGESTS = """
import importlib, pathlib, sys, imgcomp
from imgcomp.jit.digest import code_digest
root = pathlib.Path(imgcomp.__file__).parent
paths = [path for path in root.rglob("*.py") if "\\n@kernel" in path.read_text("utf-8")]
for path in sorted(paths, reverse=sys.argv[1] == "1"):
    module = importlib.import_module(".".join(path.relative_to(root.parent).with_suffix("").parts))
    for name, value in vars(module).items():
        if hasattr(value, "py_func"):
            print(module.__name__, name, code_digest(value).hex())
"""


def test_every_kernel_has_the_same_digest_in_every_process():
    def digests(seed):
        command, variables = [sys.executable, "-c", LIST_DIGESTS, seed], {"PYTHONHASHSEED": seed}
        return set(subprocess.check_output(command, env=os.environ | variables).splitlines())

    first = digests("1")
    assert len(first) > 100
    assert first == digests("2")


def test_only_the_jit_package_extends_numba():
    """The digest follows names. An intrinsic has one, but `overload` attaches code without."""
    root, extends = Path(imgcomp.__file__).parent, r"numba\.extending(?! import intrinsic\n)"
    found = {p.parent for p in root.rglob("*.py") if re.search(extends, p.read_text("utf-8"))}
    assert found == {root / "jit"}
