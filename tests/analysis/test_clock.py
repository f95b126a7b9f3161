from itertools import count

from numba.core.compiler_lock import global_compiler_lock

from imgcomp.analysis.evaluation.clock import timed


def compiling_until(last):
    calls = count(1)

    def call():
        if (number := next(calls)) <= last:
            with global_compiler_lock:
                pass
        return number

    return call


def test_a_call_that_met_the_compiler_runs_again():
    assert timed(compiling_until(2))[0] == 3


def test_a_call_that_always_meets_the_compiler_still_ends():
    assert timed(compiling_until(1000))[0] < 20
