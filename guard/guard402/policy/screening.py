"""Which of a challenge's options the rules and the policy accept, best first."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple

from guard402.model import limits, reasons
from guard402.model.assets import Asset
from guard402.model.challenge import Challenge
from guard402.model.findings import SELLER_MUST_FIX, Finding
from guard402.model.money import cap_micros, dollars, format_dollars, to_micros
from guard402.model.networks import network_name
from guard402.model.option import Option, deposit_multiple, parse_amount
from guard402.model.request import RequestFacts
from guard402.model.text import quoted
from guard402.policy.rules import check_option, scheme
from guard402.policy.rules.subject import SchemeCatalogue, SchemeChecks
from guard402.policy.settings import (
    HostPolicy,
    Policy,
    advising,
    asset_table,
    host_policy,
    host_setting,
    matches,
    signs_in,
)

_LEDGER_CAP = Decimal(limits.MAX_DOLLARS)


@dataclass(frozen=True, slots=True)
class Quote:
    """An acceptable option, priced from our own table."""

    option: Option
    asset: Asset
    amount: int  # the most that can be charged, in atomic units
    micros: int
    advisories: tuple[Finding, ...]
    scheme: str  # the id of the scheme that signs it; empty if only another client can
    needs_allowance: bool = False  # when we sign it


@dataclass(frozen=True, slots=True)
class Screening:
    quotes: tuple[Quote, ...]
    # why the other options were left out, the closest to payable first
    skipped: tuple[Finding, ...]
    host: HostPolicy

    def capped(self, cap: Decimal, whose: str, setting: str) -> "Screening":
        """Skips the quotes over a further cap. `whose` and `setting` name it in a refusal."""
        skipped = dict.fromkeys(
            _over_cap(quote.option.amount_name, quote.micros, cap, setting, whose)
            for quote in self.quotes
            if quote.micros > cap_micros(cap)
        )
        quotes = tuple(quote for quote in self.quotes if quote.micros <= cap_micros(cap))
        return replace(self, quotes=quotes, skipped=(*skipped, *self.skipped))


def _over_cap(what: str, micros: int, cap: Decimal, setting: str, whose: str = "") -> Finding:
    message = f"the {what} of {format_dollars(micros)} is over the cap of {dollars(cap)}"
    fix = f"If that {what} is right, raise {setting}."
    return reasons.PRICE_CAP.failed(f"{message} {whose}" if whose else message, fix)


def request_findings(policy: Policy, request: RequestFacts) -> list[Finding]:
    """Returns the findings that forbid any payment for this request, whatever the seller asks."""
    findings = []
    if policy.require_agent and request.agent is None:
        findings.append(reasons.NO_AGENT.failed("the call names no agent"))
    if any(matches(pattern, request) for pattern in policy.deny_hosts):
        findings.append(reasons.HOST_DENIED.failed("it is in policy.deny_hosts"))
    allowed = policy.allow_hosts
    if allowed is not None and not any(matches(pattern, request) for pattern in allowed):
        findings.append(reasons.HOST_DENIED.failed("it is not in policy.allow_hosts"))
    exposed = request.scheme == "http" and not request.is_loopback
    if exposed and not host_policy(policy, request).unsafe_allow_http:
        fix = f"Use https, or set {host_setting(request, 'unsafe_allow_http')} = true."
        findings.append(reasons.PLAIN_HTTP.failed("the request is plain http", fix))
    return findings


def screen(
    challenge: Challenge,
    request: RequestFacts,
    policy: Policy,
    schemes: SchemeCatalogue,
    payers: Mapping[str, str] | None = None,
    *,
    other_payer: bool = False,
) -> Screening:
    """Sorts a challenge's options into quotes and misses.

    `payers` maps a family of networks to our wallet's address there. With None, an option needs
    no wallet. With `other_payer`, another client signs, so schemes that we cannot sign stay in.
    """
    screener = _Screener(challenge, request, policy, host_policy(policy, request), schemes, payers)
    quotes, misses = [], []
    for option in challenge.options:
        outcome = screener.screen(option, other_payer)
        if isinstance(outcome, Quote):
            quotes.append(outcome)
        else:
            misses.append((screener.miss_rank(option, outcome), outcome))
    quotes.sort(key=screener.rank)
    misses.sort(key=lambda miss: miss[0])
    skipped = [finding for _, findings in misses for finding in findings]
    if not challenge.options:
        said = f"; it says {quoted(request.redacted(challenge.error))}" if challenge.error else ""
        skipped.append(no_options(challenge, said, signs_in(policy, screener.host)))
    return Screening(tuple(quotes), tuple(skipped), screener.host)


class Price(NamedTuple):
    micros: int = 0
    testnet: bool = False


def asking_price(challenge: Challenge, policy: Policy, quote: Quote | None, why: Finding) -> Price:
    """What a refused call was asked for.

    With no quote, that is the price of the option that `why` is about, or else the lowest in real
    money. An option in a token that we do not know has no price.
    """
    if quote:
        return Price(quote.micros, quote.asset.testnet)
    assets = asset_table(policy)
    prices = [
        Price(to_micros(option.amount, asset.decimals), asset.testnet)
        for option in challenge.options
        if why.option in (None, option.index) and option.amount is not None
        if (asset := assets.find(option.network, option.asset))
    ]
    return min(prices, key=lambda price: (price.testnet, price.micros), default=Price())


def no_options(challenge: Challenge, said: str = "", may_sign_in: bool = False) -> Finding:
    if not challenge.only_asks_to_sign_in:
        return reasons.NO_OPTIONS.failed(f"the challenge has no options{said}")
    fix = "To sign in with your wallet, set policy.sign_in = true, or sign_in for this host."
    if may_sign_in:
        fix = "With sign_in on, a call signs in first. If that fails, an alert says why."
    message = f"the challenge has no options: {reasons.ASKS_TO_SIGN_IN}"
    return reasons.NO_OPTIONS.failed(message, fix)


@dataclass(frozen=True, slots=True)
class _Screener:
    challenge: Challenge
    request: RequestFacts
    policy: Policy
    host: HostPolicy
    schemes: SchemeCatalogue
    payers: Mapping[str, str] | None

    def screen(self, option: Option, other_payer: bool) -> Quote | list[Finding]:
        assets = asset_table(self.policy)
        findings = [
            finding
            for finding in check_option(self.challenge, option, assets, self.request, self.schemes)
            if finding.status != "PASS" and not (other_payer and finding.rule == scheme.RULE.slug)
        ]
        blocking = [finding for finding in findings if finding.blocking]
        asset = assets.find(option.network, option.asset)
        ours = self.schemes.handling(option)
        amount = ours.ceiling(option) if ours else option.amount
        if blocking or asset is None or amount is None:
            return blocking
        micros = to_micros(amount, asset.decimals)
        denials = [
            *self._wallet(option, ours),
            *self._payee(option),
            *(
                self._cap(micros, option.amount_name)
                if ours
                else self._foreign_price(option, asset, micros)
            ),
        ]
        if denials:
            return [finding.about(option.index) for finding in denials]
        draws = not other_payer and ours is not None and ours.allowance is not None
        return Quote(option, asset, amount, micros, tuple(findings), ours.id if ours else "", draws)

    def rank(self, quote: Quote) -> tuple[Any, ...]:
        """Puts last the quotes that need an allowance. Then it goes by network, and by price.

        At equal prices, an option that charges after the work comes before one that charges up
        front.
        """
        network = self._network_rank(quote.asset.network, quote.asset.testnet)
        is_up_front = quote.option.flow != "authorization"
        return quote.needs_allowance, network, quote.micros, is_up_front, quote.option.index

    def miss_rank(self, option: Option, findings: list[Finding]) -> tuple[Any, ...]:
        """Orders the skipped options, so that a refusal gives the most useful reason first.

        An option that we could never pay, such as one on a network with no key, comes last.
        """
        foreign = (reasons.NO_SIGNER.slug, reasons.NETWORK_DENIED.slug)
        unknown = any(finding.status == "INCONCLUSIVE" for finding in findings)
        not_ours = any(finding.rule in foreign for finding in findings)
        return unknown, not_ours, self._network_rank(option.network, testnet=False)

    def _network_rank(self, network: str, testnet: bool) -> tuple[bool, int]:
        chosen = self.policy.networks
        order = chosen or asset_table(self.policy).preferred_networks
        return testnet and not chosen, order.index(network) if network in order else len(order)

    def _wallet(self, option: Option, ours: SchemeChecks | None) -> Iterator[Finding]:
        name = network_name(option.network)
        if self.policy.networks is not None and option.network not in self.policy.networks:
            yield reasons.NETWORK_DENIED.failed(f"{name} is not in policy.networks")
        if self.payers is None:
            return
        if option.family not in self.payers:
            yield reasons.no_signer(option.network)
        elif ours:
            yield from ours.check_payer(option, self.payers[option.family])

    def _payee(self, option: Option) -> Iterator[Finding]:
        if option.payee in self.policy.deny_payees:
            yield reasons.PAYEE_DENIED.failed(f"{option.pay_to} is in policy.deny_payees")
        for allowed, setting in (
            (self.policy.allow_payees, "policy.allow_payees"),
            (self.host.pay_to, host_setting(self.request, "pay_to")),
        ):
            if allowed is not None and option.payee not in allowed:
                yield reasons.PAYEE_DENIED.failed(f"the payee {option.pay_to} is not in {setting}")

    def _foreign_price(self, option: Option, asset: Asset, micros: int) -> Iterator[Finding]:
        """Checks the cap for an option that only another client can sign.

        That client may lock up a deposit larger than the price, and then the cap applies to the
        deposit.
        """
        if multiple := deposit_multiple(option):
            return self._deposit(option, asset, micros * multiple)
        return self._cap(micros, option.amount_name)

    def _cap(self, micros: int, what: str) -> Iterator[Finding]:
        limit = self.policy.per_payment
        caps: tuple[tuple[Decimal | None, str], ...] = (
            (_LEDGER_CAP if limit is None else limit, "policy.per_payment"),
            (self.host.max_price, host_setting(self.request, "max_price")),
        )
        for cap, setting in caps:
            if cap is not None and micros > cap_micros(cap):
                yield advising(self.policy, _over_cap(what, micros, cap, setting))
                return

    def _deposit(self, option: Option, asset: Asset, micros: int) -> Iterator[Finding]:
        if option.scheme not in self.policy.deposit_schemes:
            yield reasons.DEPOSIT.failed(f"the scheme {quoted(option.scheme)} may take a deposit")
            return
        asked = parse_amount(option.extra.get("minDeposit", "0"))
        if asked is None:
            yield reasons.DEPOSIT.failed("extra.minDeposit cannot be read", SELLER_MUST_FIX)
            return
        yield from self._cap(max(micros, to_micros(asked, asset.decimals)), "deposit")
