"""Answers and a shorthand that the tests of retries share."""

import httpx

from guard402 import PaymentFailed, PaymentRefused
from tests.shop import URL, challenge, paywall

WINDOW = 900  # the default retry_window
DAY = 86_400


def lost():
    return httpx.Response(502)


def working():
    return httpx.Response(202, json={"status": "working"})


def rejected(status=402):
    used = paywall(challenge(error="invalid_exact_evm_nonce_already_used"))
    return used if status == 402 else httpx.Response(status)


def call(shop, guard, url=URL, method="GET", **request):
    """The status of the answer, or the code of the guard's error."""
    try:
        return shop.client(guard).request(method, url, **request).status_code
    except (PaymentRefused, PaymentFailed) as error:
        return error.code
