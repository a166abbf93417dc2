import pkgutil
from contextlib import ExitStack
from itertools import count

import pytest

from ecorad_node.console import apart, visit
from ecorad_node.store import passwords
from tests.support.console import CHEAP, Person
from tests.support.web import web_node

NUMBERS = count(1)
TUMOURS = 3  # patients share them, since each is measured only once


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """It draws in this process, and hashes cheaply. The browser's test has the real thing."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(apart, "run_isolated", lambda _, name, *x: pkgutil.resolve_name(name)(*x))
        patch.setattr(passwords, "COST", CHEAP)
        patch.setattr(visit, "LOGINS_PER_ADDRESS", 1000)
        with web_node(tmp_path_factory.mktemp("console")) as running:
            yield running


@pytest.fixture
def person(node):
    """Logs a new user in, whose name is then `.name`. Without a role it is a stranger."""
    with ExitStack() as stack:

        def make(role=None, **options):
            client = stack.enter_context(Person(node, **options))
            client.name = f"{role}-{next(NUMBERS)}"
            return client.enrol(client.name, role) if role else client

        yield make


@pytest.fixture
def case(node, patient):
    """Sends a small patient, and returns the case's path and the patient's id.

    Without the outline there is no report, which saves most of the time.
    """

    def make(stage=None, outline=True, **attributes):
        number = next(NUMBERS)
        patient_id = attributes.pop("patient_id", f"SYNTHETIC-{number}")
        files = patient(number, patient_id, seed=number % TUMOURS, **attributes)
        node.receive(*files[: None if outline else 1])
        if stage:
            node.stage(f"{patient_id},,{stage},2026-03-16\n")
        return f"/cases/{node.settle()[-1].case}", patient_id

    return make


@pytest.fixture
def scan(patient):
    """Writes a new small patient, and returns the five slices and then the outline."""
    return lambda **attributes: patient(n := next(NUMBERS), seed=n % TUMOURS, **attributes)
