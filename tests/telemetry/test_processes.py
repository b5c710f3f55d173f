"""Telemetry is on exactly when the program has set a provider, and otherwise loads nothing."""

import os
import subprocess
import sys

import pytest

PAY = """
from guard402 import EvmSigner, Guard
from tests.shop import URL, Shop
client = Shop().client(Guard([EvmSigner.from_key("11" * 32)]))
assert client.get(URL).text == "content"
"""
LOADED = 'print([n for n, module in sys.modules.items() if module and "opentelemetry" in n])'
NAMED = {"OTEL_PYTHON_TRACER_PROVIDER": "sdk_tracer_provider"}


def run(*lines, **variables):
    command = [sys.executable, "-c", "\n".join(["import sys", *lines])]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


@pytest.mark.parametrize("variables", [{}, NAMED])
def test_a_payment_needs_no_opentelemetry(variables):
    assert run('sys.modules["opentelemetry"] = None', PAY, LOADED, **variables) == ["[]"]


def test_an_api_that_is_only_installed_is_not_imported():
    assert run(PAY, LOADED) == ["[]"]


def test_an_api_with_no_provider_loads_nothing_more():
    before, after = run("import opentelemetry.trace", LOADED, PAY, LOADED)
    assert before == after


def test_providers_that_are_set_after_the_first_payment_get_the_second():
    script = """
from opentelemetry import metrics, trace
from tests.telemetry.conftest import Collected
client.get(URL)
otel = Collected()
trace.set_tracer_provider(otel.tracers)
metrics.set_meter_provider(otel.meters)
client.get(URL)
print(len(otel.purchases), otel.dollars())
"""
    assert run(PAY, script) == ["1 {'spend': 0.01}"]


def test_a_provider_that_the_environment_names_is_used():
    script = 'print("opentelemetry.sdk.trace" in sys.modules)'
    assert run(PAY, script, **NAMED) == ["True"]
