"""However a program comes to the driver, its memory is counted, and its calls are gated."""

import pytest
from harness import BUILD, LIBRARY, MIB
from loading import FOLDER, start

BUFFER_BYTES = 8 * MIB
EARLY = FOLDER / "libearly.so"


@pytest.fixture
def visit(machine):
    """Runs visitor.c, and evicts it at each pause. A call that is not gated then fails."""
    # An emulated program could not start the daemon itself.
    machine.spawn(BUILD / "bin/cotenantd")
    machine.wait_until(machine.daemon_pid, "the daemon")

    def visit(*arguments, pauses, preload=(LIBRARY,), mock=False):
        child = start(machine, "visitor", *arguments, preload=preload, mock=mock)
        for pause in range(pauses):
            assert child.read_line() == "ready"
            machine.evict(child.pid)
            tenant = machine.tenant(child.pid)
            assert (tenant["swapped_bytes"], tenant["evictions"]) == (BUFFER_BYTES, pause + 1)
            child.send("")
        assert (child.finish().stdout, child.stderr) == ("ready\n" * pauses, "")

    return visit


@pytest.mark.parametrize("mock", [False, True], ids=["exports", "other addresses"])
def test_the_resolver_fetched_through_itself(visit, mock):
    visit("resolver", pauses=1, mock=mock)


def test_a_call_newer_than_the_table_is_gated_and_keeps_its_arguments(visit):
    visit("newer", pauses=5, mock=True)


def test_from_a_constructor_before_main_and_a_destructor_at_exit(visit):
    visit("pause", pauses=2, preload=[LIBRARY, EARLY])


def test_from_a_constructor_under_dlopen_and_a_destructor_under_dlclose(visit):
    visit("plugin", EARLY, pauses=2)


def test_the_driver_closed_and_opened_again(visit):
    visit("reopen", "libcuda.so.1", pauses=1)


def test_the_library_itself_opened_and_closed(visit):
    visit("reopen", LIBRARY, pauses=1, preload=[])
