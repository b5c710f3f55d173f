"""Behind the gateway, the caller is in another process, and names its span in a header."""

import pytest
from opentelemetry.propagate import inject


def test_a_purchase_is_one_span_under_the_agent_s(otel, way_in):
    gateway, site, client = way_in
    with otel.span("job") as job:
        inject(headers := {})
    headers["tracestate"] = "vendor=s3cret"
    assert client().get(f"{site.url}/paid?key=s3cret", headers=headers).text == "paid"
    span, caller = otel.awaited_purchase(), job.get_span_context()
    assert (span.context.trace_id, span.parent.span_id) == (caller.trace_id, caller.span_id)
    assert span.attributes["gen_ai.agent.name"] == "scout"
    assert span.attributes["guard402.outcome"] == "delivered"
    assert "s3cret" not in span.to_json() and gateway.token not in span.to_json()
    assert (otel.dollars(), otel.decisions()) == ({"spend": 0.01}, {("pay", None): 1})


@pytest.mark.parametrize("headers", [{}, {"traceparent": "00-nonsense"}])
def test_a_connection_s_next_request_does_not_inherit_the_parent(
    otel, gateway, plain_site, headers
):
    client = gateway.client()
    client.get(f"{plain_site.url}/paid", headers={"traceparent": f"00-{'1' * 32}-{'2' * 16}-01"})
    assert otel.awaited_purchase().parent.span_id == int("2" * 16, 16)
    otel.exporter.clear()
    assert client.get(f"{plain_site.url}/paid", headers=headers).text == "paid"
    assert otel.awaited_purchase().parent is None
