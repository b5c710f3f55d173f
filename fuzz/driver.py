"""Fuzzes one of targets/ with atheris. From the repository's root, on Linux:

    .venv/bin/pip install --target /tmp/atheris atheris
    PYTHONPATH=/tmp/atheris .venv/bin/python -m fuzz.driver challenges /tmp/fuzzed --seconds 600
    .venv/bin/python -m fuzz.driver challenges /tmp/fuzzed --replay

A finding is any exception but GuardError, or a case past the limits below. The run carries on
after one, and saves the first case of each kind in FOLDER/TARGET/findings. `--replay` runs those
again, and exits 1 if any still fails. A crash or a hang in native code ends the run, and libFuzzer
saves that case in the same folder.
"""

import argparse
import importlib
import json
import logging
import resource
import signal
import sys
import traceback
from collections import Counter
from pathlib import Path
from random import Random
from types import ModuleType
from typing import Any

from fuzz.mutation import Mutator, words_in

CPU_SECONDS = 5  # for one case, with the cost of instrumentation
MEMORY_BYTES = 2 * 1024**3
CASE_BYTES = 32_000
LIBRARY = Path(__file__).resolve().parents[1] / "guard" / "guard402"
TARGETS = sorted(path.stem for path in Path(__file__).with_name("targets").glob("[a-z]*.py"))


class TooSlow(BaseException):
    """Not an Exception, so that the code under test cannot swallow it."""


def load_target(name: str) -> ModuleType:
    return importlib.import_module(f"fuzz.targets.{name}")


def target_words(target: ModuleType) -> list[str]:
    return words_in(file for pattern in target.SOURCES for file in LIBRARY.glob(pattern))


def outcome(target: ModuleType, case: dict[str, Any]) -> str:
    from guard402.model.errors import GuardError  # late, so that atheris sees the import

    try:
        return str(target.run(case))
    except GuardError as error:
        json.dumps(error.to_json(), allow_nan=False)
        return error.code


def _too_slow(*_: object) -> None:
    raise TooSlow


def _within_limits(target: ModuleType, data: bytes) -> str | BaseException:
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        return outcome(target, json.loads(data or b"{}"))
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # A panic in a Rust extension is no Exception either.
        return error
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _kind(error: BaseException) -> str:
    """The error's type, and the last of our functions that it came through."""
    frames = traceback.extract_tb(error.__traceback__)
    last = ([frame for frame in frames if str(LIBRARY) in frame.filename] or frames)[-1]
    return f"{type(error).__name__}-{Path(last.filename).stem}-{last.name.strip('<>')}"


def fuzz(name: str, folder: Path, seconds: int) -> None:
    import atheris

    corpus, findings = folder / "corpus", folder / "findings"
    outcomes: Counter[str] = Counter()

    def run(data: bytes) -> None:
        result = _within_limits(target, data)
        if isinstance(result, BaseException):
            result = _kind(result)
            if result not in outcomes:
                print(f"FINDING {result}", flush=True)
                (findings / f"{result}.json").write_bytes(data)
        outcomes[result] += 1
        if outcomes.total() % 1000 == 0:  # libFuzzer exits without returning.
            (folder / "outcomes.json").write_text(json.dumps(dict(outcomes.most_common())))

    def mutate(data: bytes, most: int, seed: int) -> bytes:
        random = Random(seed)
        # A corpus drifts towards broken cases, so some runs start from a sound one again.
        case = json.loads(random.choice(seeds) if random.random() < 0.3 or not data else data)
        mutator.mutate(case, random)
        mutated = json.dumps(case).encode()
        return mutated if len(mutated) <= most else data

    # The library imports lazily, so the hook stays for the whole run.
    with atheris.instrument_imports(include=["guard402"]):
        target = load_target(name)
        seeds = [json.dumps(seed) for seed in target.seeds()]
        for index, seed in enumerate(seeds):
            (corpus / f"seed-{index}").write_text(seed)
            outcome(target, json.loads(seed))  # Instrumenting an import is too slow to be timed.
        mutator = Mutator(
            target.seeds(), target_words(target), lambda data: atheris.Mutate(data, len(data) + 16)
        )
        flags = [f"-max_total_time={seconds}", f"-max_len={CASE_BYTES}", "-len_control=0"]
        flags += ["-timeout=120", "-cross_over=0", f"-artifact_prefix={findings}/"]
        atheris.Setup([sys.argv[0], *flags, str(corpus)], run, custom_mutator=mutate)
        atheris.Fuzz()


def replay(name: str, folder: Path) -> int:
    target, failed = load_target(name), False
    for path in sorted((folder / "findings").iterdir()):
        result = _within_limits(target, path.read_bytes())
        print(f"{path.name}: {result!r:.200}", flush=True)
        if isinstance(result, BaseException):
            traceback.print_exception(result, limit=-4)
            failed = True
    return int(failed)


def main() -> None:
    parser = argparse.ArgumentParser(description="Fuzz one parser.")
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("folder", type=Path, help="for the corpus and the findings")
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--replay", action="store_true")
    arguments = parser.parse_args()
    folder = arguments.folder / arguments.target
    for part in ("corpus", "findings"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    logging.disable(logging.WARNING)  # Every refusal is one.
    signal.signal(signal.SIGPROF, _too_slow)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    if arguments.replay:
        sys.exit(replay(arguments.target, folder))
    fuzz(arguments.target, folder, arguments.seconds)


if __name__ == "__main__":
    main()
