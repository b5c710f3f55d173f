"""The quote-diff service: a signed comparison of two challenges."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from guard402.io.runtime import HttpRuntime
from guard402.model.encoding import dump_json, encode_header
from guard402.opinions.services.answers import ServiceAnswer, failure, first_named, named_values
from guard402.opinions.services.client import FeePayer, MaxFee, sync_and_async, typed, without_query
from guard402.opinions.services.prechecked import PrecheckedService
from guard402.policy.drift.pair import HeaderAndBody, check_size, read_pair

FEE_MICROS = 10_000

_GRADED = ("x402Version", "resource", "accepts", "description", "memo")
_LINE = re.compile(
    r"QUOTE PAIR DIFF — changed: (?P<changed>[0-8]) · same: (?P<same>[0-8]) · "
    r"presence-only: (?P<presence_only>[0-8]) · unparseable: (?P<unparseable>[0-8]) — .*"
)


@dataclass(frozen=True, slots=True)
class QuoteDiffAnswer(ServiceAnswer):
    """The quote-diff service's signed comparison of two challenges."""

    @property
    def verdict(self) -> str:
        """The report's "QUOTE PAIR DIFF" line, or "" if it has none."""
        texts = (value for _, value in named_values(self.raw) if isinstance(value, str))
        return next(filter(_LINE.fullmatch, texts), "")

    @property
    def counts(self) -> dict[str, int] | None:
        """How many fields got each grade, or None if the report has no verdict line."""
        line = _LINE.fullmatch(self.verdict)
        return {grade: int(n) for grade, n in line.groupdict().items()} if line else None


class QuoteDiffClient(PrecheckedService):
    """A client for the quote-diff service, which signs a comparison of two challenges.

    Each method blocks, and has an async twin with an `a` before its name.

    Args:
        guard: The guard that pays the fees, under its policy.
        url: The service's base URL. The default is `url` under `[opinions.quote_diff]`.

    Raises:
        InputError: The URL is invalid, or none is set.
    """

    NAME = "the quote diff"
    CRITERIA = "payability/v1"

    def __init__(self, guard: FeePayer, url: str | None = None) -> None:
        super().__init__(guard, "quote_diff", url)

    async def _precheck(
        self, runtime: HttpRuntime, first: Mapping[str, Any], second: Mapping[str, Any]
    ) -> ServiceAnswer:
        """Asks, for free, whether the service can compare two captures.

        Args:
            first: The earlier capture, with `status`, `body` and `payment_required_header`.
            second: The later capture.

        Returns:
            The answer, whose `raw` holds `assessable`.

        Raises:
            InputError: The captures are not a pair that the service accepts.
            ServiceError: The service gave no usable answer.
        """
        wallet = self._guard._fee_sender().wallet
        return await self._free_check(runtime, submission(first, second, wallet))

    async def _diff(
        self, runtime: HttpRuntime, first: Mapping[str, Any], second: Mapping[str, Any]
    ) -> QuoteDiffAnswer:
        """Pays for a comparison, after checking the service's criteria and its free pre-check.

        Args:
            first: The earlier capture, with `status`, `body` and `payment_required_header`.
            second: The later capture.

        Returns:
            The signed comparison.

        Raises:
            InputError: The captures are not a pair that the service accepts.
            ServiceError: The service gave no usable answer.
        """
        wallet = self._guard._fee_sender().wallet
        body, free_body = submission(first, second), submission(first, second, wallet)
        await self._check_criteria(runtime)
        precheck = await self._free_check(runtime, free_body)
        if first_named(precheck.raw, ("assessable",), bool) is not True:
            raise failure(precheck, "not_assessable", "its pre-check did not accept the pair")
        max_fee = MaxFee(FEE_MICROS, pay_to=self._pay_to)
        return typed(QuoteDiffAnswer, await self._ask(runtime, "/diff", body=body, max_fee=max_fee))

    precheck, aprecheck = sync_and_async(_precheck)
    diff, adiff = sync_and_async(_diff)


def submission(
    first: Mapping[str, Any], second: Mapping[str, Any], caller: str | None = None
) -> bytes:
    """Builds the request's body. Raises PairRefused for a pair that the service would refuse.

    Only the pre-check takes `caller`: the wallet whose free allowance it uses.
    """
    before, after, _ = read_pair({"first": dict(first), "second": dict(second)})
    pair = {"first": capture_of(before), "second": capture_of(after)}
    body = dump_json(pair | {"caller": caller} if caller else pair).encode()
    check_size(len(body))
    return body


def capture_of(legs: HeaderAndBody) -> dict[str, Any]:
    header, body = map(graded_fields, legs)
    return {
        "status": 402,
        "body": body or None,
        "payment_required_header": encode_header(header) if header else None,
    }


def graded_fields(leg: dict[str, Any]) -> dict[str, Any]:
    """Keeps only the fields that the service grades, and strips the query from resource URLs.

    The rest of a 402 often repeats the request, which the service should not see.
    """
    graded: dict[str, Any] = _with_bare_resource(
        {name: leg[name] for name in _GRADED if name in leg}
    )
    if isinstance(graded.get("accepts"), list):
        graded["accepts"] = [_with_bare_resource(option) for option in graded["accepts"][:1]]
    return graded


def _with_bare_resource(holder: Any) -> Any:
    resource = holder.get("resource") if isinstance(holder, dict) else None
    if isinstance(resource, str):
        return holder | {"resource": without_query(resource)}
    if isinstance(resource, dict) and isinstance(resource.get("url"), str):
        return holder | {"resource": resource | {"url": without_query(resource["url"])}}
    return holder
