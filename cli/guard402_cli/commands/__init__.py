"""One module a command, each with a function named `command`.

`--help` imports them all, so they import nothing heavy until they run.
"""
