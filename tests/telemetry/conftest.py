"""The real OpenTelemetry SDK, exporting to memory."""

import time

import pytest
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter


class Collected:
    def __init__(self):
        self.exporter, self.reader = InMemorySpanExporter(), InMemoryMetricReader()
        self.tracers = TracerProvider(shutdown_on_exit=False)
        self.tracers.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.meters = MeterProvider([self.reader], shutdown_on_exit=False)
        self.span = self.tracers.get_tracer("caller").start_as_current_span

    @property
    def purchases(self):
        spans = self.exporter.get_finished_spans()
        return [span for span in spans if span.instrumentation_scope.name == "guard402"]

    def awaited_purchase(self):
        """For one that ends on another thread."""
        deadline = time.monotonic() + 20
        while not self.purchases and time.monotonic() < deadline:
            time.sleep(0.01)
        (span,) = self.purchases
        return span

    def points(self):
        data = self.reader.get_metrics_data()
        scopes = data.resource_metrics[0].scope_metrics if data else []
        return [
            (metric.name.removeprefix("guard402."), point)
            for scope in scopes
            if scope.scope.name == "guard402"
            for metric in scope.metrics
            for point in metric.data.data_points
        ]

    def dollars(self, testnet=False):
        """Each counter of money that has moved."""
        totals = {}
        for name, point in self.points():
            if name != "decisions" and point.attributes["guard402.testnet"] is testnet:
                totals[name] = round(totals.get(name, 0) + point.value, 6)
        return totals

    def decisions(self):
        return {
            (p.attributes["guard402.verdict"], p.attributes.get("guard402.reason")): p.value
            for name, p in self.points()
            if name == "decisions"
        }


@pytest.fixture
def otel(monkeypatch):
    """A process can set its providers only once, so these stand in for the global ones."""
    collected = Collected()
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: collected.tracers)
    monkeypatch.setattr(metrics, "get_meter_provider", lambda: collected.meters)
    return collected
