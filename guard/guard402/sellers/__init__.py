"""Looks at sellers without paying them.

Each of these commands has the module of its name: preflight, check, scan, capture, diff, history,
watch and rules. Those that send a request do so through `inspector`, which uses `prober`.
"""
