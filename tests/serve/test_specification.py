"""Schemathesis, seeded, against the OpenAPI document.

LOWLOSS_FUZZ=50 makes that many requests a route, adds every boundary value of every field, and
lets through the settings that have to be compiled. It takes about ten minutes.
"""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks
from serve.helpers import Agent
from servers import TOKEN

from lowloss.serve.specification import specification

THOROUGH = int(os.environ.get("LOWLOSS_FUZZ", 0))
CONFIG = {"seed": 1, "phases": {"coverage": {"enabled": bool(THOROUGH)}}}
SCHEMA = schemathesis.openapi.from_dict(
    specification(token_required=True), config=schemathesis.Config.from_dict(CONFIG)
)
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
COMPILED = ("policy", "threshold", "groups", "edges", "horizon")


@pytest.fixture(scope="module")
def fuzzed(guarded):
    assert guarded.http.get("/openapi.json").json() == specification(token_required=True)
    agent = Agent(guarded).create(options=["a", "b", "", 0])
    return guarded, agent, agent.post("choose")["id"]


# Without a parameter, Schemathesis 4.32 under pytest 9.2 gives every route's test the same id.
@pytest.mark.parametrize("token", [TOKEN], ids=["authorised"])
@SCHEMA.parametrize()
@settings(
    max_examples=THOROUGH or 8,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=HealthCheck,
)
def test_schemathesis_finds_no_fault_and_no_answer_outside_the_specification(case, fuzzed, token):
    served, agent, id = fuzzed
    # A random name would nearly always get a 404, and test nothing behind it.
    if case.method.upper() != "PUT" and "name" in (case.path_parameters or {}):
        case.path_parameters |= {"name": agent.name} | ({"id": id} if "{id}" in case.path else {})
    if not THOROUGH and isinstance(case.body, dict):
        case.body = {name: value for name, value in case.body.items() if name not in COMPILED}
    headers = {"Authorization": f"Bearer {token}"}
    case.call_and_validate(served.url, headers=headers, checks=CHECKS, timeout=600)
