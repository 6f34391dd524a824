import pytest
from loading import new_machine


@pytest.fixture
def machine(request):
    """A simulated machine, which also runs the programs of a cross build."""
    machine = new_machine()
    request.addfinalizer(lambda: print(machine.close()))
    return machine
