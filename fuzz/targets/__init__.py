"""One target a parser. Each has `SOURCES`, `seeds()` and `run(case)`.

`SOURCES` are globs under guard402/, whose string constants the mutator tries as keys and values.
`run` returns a word for how far the case got. It may raise `GuardError`, and nothing else.
"""
