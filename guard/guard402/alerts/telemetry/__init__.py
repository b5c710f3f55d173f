"""Spans and counters for OpenTelemetry, in a program that has set a provider."""
