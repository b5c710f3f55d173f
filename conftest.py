pytest_plugins = [
    "tests.tiers",
    "tests.rig.fixtures",
    "tests.fixtures",
    "tests.gateway.fixtures",
    "tests.reports.mixed_ledger",
]
