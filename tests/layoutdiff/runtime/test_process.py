import os

import pytest

from tests.helpers import run_python

PROGRAM = """
import gc
from layoutdiff.runtime.process import configure_process
configure_process()
print(gc.isenabled(), gc.get_freeze_count() > 10_000)
"""


@pytest.mark.parametrize(
    ("variables", "expected"), [({}, "PASSIVE"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE")]
)
def test_openmp_gets_the_wait_policy_unless_the_user_sets_one(variables, expected):
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    result = run_python("-c", PROGRAM, env=environment | variables | {"OMP_DISPLAY_ENV": "VERBOSE"})
    assert result.stdout == "True True\n" and f"'{expected}'" in result.stderr
    if "GOMP_SPINCOUNT" in result.stderr:  # libgomp reports its default policy, which spins, as passive too
        assert ("GOMP_SPINCOUNT = '0'" in result.stderr) == (expected == "PASSIVE")
