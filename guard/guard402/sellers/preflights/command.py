"""Is this endpoint fit to pay? Every rule, strictly, on one unpaid request or a saved answer."""

import os
import time
from collections.abc import Iterable, Mapping
from typing import Any

from guard402.dialects.saved import SavedAnswer, is_submission, read_saved_file, read_submission
from guard402.io.runtime import on_a_thread
from guard402.model import limits
from guard402.model.assets import Asset
from guard402.model.errors import InputError
from guard402.model.money import Dollars
from guard402.sellers.expectations import Expected
from guard402.sellers.inspector import Inspector, StoreSetting
from guard402.sellers.observation import observe_saved
from guard402.sellers.preflights.request import read_preflight_input
from guard402.sellers.preflights.result import PreflightResult, judge_preflight
from guard402.sellers.prober import Target


def preflight(
    target: str | os.PathLike[str] | Mapping[str, Any],
    *,
    method: str | None = None,
    body: bytes | str | None = None,
    network: str | None = None,
    asset: str | None = None,
    amount: int | str | None = None,
    price: Dollars | None = None,
    pay_to: str | None = None,
    allow_private: bool = False,
    timeout: float = limits.PROBE_SECONDS,
    assets: Iterable[Asset] = (),
    store: StoreSetting = None,
) -> PreflightResult:
    """`target` is a URL, a JSON request or a saved capture, or the Path of one of those two.

    A string is always a URL, so that text from an agent cannot name a file.
    """
    expected = Expected(network=network, asset=asset, amount=amount, price=price, pay_to=pay_to)
    subject: Target | SavedAnswer
    if isinstance(target, str):
        subject = Target.of(target, method, body)
    elif method is not None or body is not None:
        raise InputError("usage", "A method or a body goes with a URL, not with a JSON document.")
    else:
        subject, written = read_target(target)
        expected = Expected(**written.to_json() | expected.to_json())
    with Inspector(allow_private, timeout, assets, store) as inspector:
        if isinstance(subject, SavedAnswer):
            seen = observe_saved(subject, time.time())
        else:
            seen = inspector.inspect(subject).seen
        return judge_preflight(seen, expected, inspector.policy)


apreflight = on_a_thread(preflight)


def read_target(
    source: os.PathLike[str] | Mapping[str, Any],
) -> tuple[Target | SavedAnswer, Expected]:
    document = dict(source) if isinstance(source, Mapping) else read_saved_file(source)
    if "endpoint" not in document and "accepts" in document:
        document = {"body": document}  # a 402's body, saved by itself
    if "endpoint" not in document and is_submission(document):
        return read_submission(document), Expected()
    return read_preflight_input(document)
