"""Prepares the request that asks each service about a purchase.

Preparing sends nothing. It raises ServiceError if the service cannot judge this purchase.
"""

import time
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl

from guard402.io.runtime import HttpRuntime
from guard402.model.assets import AssetTable
from guard402.model.challenge import Challenge
from guard402.model.encoding import dump_json, load_json
from guard402.model.limits import KIB
from guard402.model.networks import EVM
from guard402.model.option import Option
from guard402.model.request import RequestFacts
from guard402.opinions import verdicts
from guard402.opinions.services.agent import AgentClient
from guard402.opinions.services.answers import passed_over
from guard402.opinions.services.quote_diff import (
    QuoteDiffClient,
    capture_of,
    graded_fields,
    submission,
)
from guard402.opinions.services.readiness import ReadinessClient
from guard402.opinions.verdicts import Opinion
from guard402.policy.drift.diff import diff_pair, header_and_body
from guard402.policy.drift.pair import PairRefused
from guard402.purchase.ports import Case
from guard402.sellers.expectations import Expected

OPTIONS_READ = 8  # 402xAgent and the readiness preflight read only this many options.
READINESS_CHALLENGE_BYTES = 12 * KIB
ECHO_CHARACTERS = 4  # A shorter query value could be in any challenge by chance.

_READINESS_PROFILE = (2, "exact", EVM, "eip3009")

OpinionRequest = Callable[[HttpRuntime], Awaitable[Opinion]]


def for_agent(agent: AgentClient, case: Case, send_query: bool) -> OpinionRequest:
    request, option, network = case.request, case.quote.option, case.quote.asset.network
    check_repeatable(agent.NAME, request)
    agent._target(request.url, request.method, network, send_query)
    if option.scheme != "exact" or case.quote.asset.symbol != "USDC":
        raise passed_over(agent.NAME, "it judges only exact payments in USDC")
    twins = (o for o in case.challenge.options[:OPTIONS_READ] if _same_way(o, option))
    if next((twin.amount for twin in twins), None) != option.amount:
        raise passed_over(agent.NAME, "it would judge another option than ours")

    async def ask(runtime: HttpRuntime) -> Opinion:
        # We send no price, as the service would compare it with the first option, not with ours.
        check = await agent._spot_check(
            runtime,
            request.url,
            method=request.method,
            network=network,
            pay_to=option.pay_to,
            send_query=send_query,
        )
        return verdicts.of_check(check, option, time.time())

    return ask


def for_readiness(service: ReadinessClient, case: Case, send_query: bool) -> OpinionRequest:
    request, challenge, quote = case.request, case.challenge, case.quote
    option = quote.option
    terms = {
        "network": quote.asset.network,
        "asset": quote.asset.address,
        "amount": str(quote.amount),
        "pay_to": option.pay_to,
    }
    check_repeatable(service.NAME, request)
    service._input(request.url, request.method, Expected(**terms), send_query)
    if (challenge.version, option.scheme, option.family, option.method) != _READINESS_PROFILE:
        raise passed_over(service.NAME, "it judges only x402 v2 exact payments by EIP-3009")
    if len(challenge.options) > OPTIONS_READ or challenge.header_bytes > READINESS_CHALLENGE_BYTES:
        raise passed_over(service.NAME, "the challenge is larger than it reads")

    async def ask(runtime: HttpRuntime) -> Opinion:
        answer = await service._preflight(
            runtime,
            request.url,
            method=request.method,
            testnet=quote.asset.testnet,
            send_query=send_query,
            **terms,
        )
        return verdicts.of_readiness(answer, challenge, option, time.time())

    return ask


def for_diff(
    service: QuoteDiffClient, case: Case, previous: Challenge | None, send_query: bool
) -> OpinionRequest:
    if previous is None:
        raise passed_over(service.NAME, "there is no earlier quote to compare with")
    # Cut before they are paired, so that two queries of one endpoint are one resource.
    first, second = (
        capture_of(header_and_body(challenge)) for challenge in (previous, case.challenge)
    )
    try:
        ours = diff_pair(load_json(submission(first, second)), AssetTable(), time.time())
    except PairRefused as refusal:
        raise passed_over(service.NAME, f"it would refuse the pair: {refusal.reason}") from None
    if not send_query and any(_echoes(c, case.request.url) for c in (previous, case.challenge)):
        raise passed_over(service.NAME, "a quote repeats the query of its request")

    async def ask(runtime: HttpRuntime) -> Opinion:
        answer = await service._diff(runtime, first, second)
        return verdicts.of_diff(answer, ours.counts, time.time())

    return ask


def check_repeatable(service: str, request: RequestFacts) -> None:
    """Raises ServiceError unless a service could repeat this request.

    A service sends no credentials, and no body except an empty JSON object.
    """
    if request.scheme not in ("http", "https"):
        raise passed_over(service, "it can repeat only an HTTP request")
    if request.credentials:
        raise passed_over(service, "the request has credentials, which are never sent")
    if request.body is None or request.body.strip() not in (b"", b"{}"):
        raise passed_over(service, "the request has a body, which is never sent")


def _same_way(one: Option, other: Option) -> bool:
    """Whether two options look the same to 402xAgent, which judges the first at any price."""
    return (one.key[:3], one.payee) == (other.key[:3], other.payee)


def _echoes(challenge: Challenge, url: str) -> bool:
    """Whether the part of a challenge that we would send repeats a request's query.

    An earlier challenge's request is not stored, so its query is taken from the resource URL.
    """
    document = dump_json([graded_fields(leg) for leg in header_and_body(challenge)])
    queries = {u.partition("?")[2] for u in (url, *map(challenge.resource_url, challenge.options))}
    values = [*queries, *(value for query in queries for _, value in parse_qsl(query))]
    return any(dump_json(v)[1:-1] in document for v in values if len(v) >= ECHO_CHARACTERS)
