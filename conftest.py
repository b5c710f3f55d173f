pytest_plugins = ["tests.rig.fixtures", "tests.fixtures"]
