"""The rules on what may be booked at one moment: the freeze, the rate, approvals and drift.

They follow docs/reference/policy.md. Each is judged as a signature is committed, since nobody can
stop a payment after that.
"""

from collections import Counter, defaultdict
from typing import NamedTuple


class Terms(NamedTuple):
    """What an approval is for."""

    endpoint: str
    request: str
    amount: int
    payee: str

    @property
    def offer(self):
        """Without the request, since a hold for a `Range` may name the whole download instead."""
        return self.endpoint, self.amount, self.payee


class Permissions:
    def __init__(self, clock, expect, per_minute, approve_above):
        self._clock, self._expect = clock, expect
        self._per_minute, self._approve_above = per_minute, approve_above
        self.frozen_at = {}  # by agent, or by None for all payments
        self._signing_times = []  # of new purchases, in the order of their commits
        self._approved_holds = defaultdict(dict)  # by offer: each one's agent, by its id
        self._approvals_used = Counter()  # by offer and agent
        # These three are by endpoint.
        self._approved_payees = defaultdict(set)
        self._paid_payees = defaultdict(set)
        self._approved_prices = defaultdict(dict)  # and then by request

    def approved(self, terms, hold=None):
        """An operator names the hold. A call's own approver does not."""
        if hold:
            self._approved_holds[terms.offer][hold.id] = hold.decision.agent
        self._approved_payees[terms.endpoint].add(terms.payee)
        prices = self._approved_prices[terms.endpoint]
        # On an endpoint with one price, it covers the other requests too.
        prices |= {request: max(price, terms.amount) for request, price in prices.items()}
        prices[terms.request] = terms.amount

    def paying(self, call):
        """A resend has no signature to commit, so it is judged by the call's first commit."""
        for frozen_at in self._freezes_on(call):
            self._expect(frozen_at >= (call.task.first_commit_at or 0), "sent while frozen")

    def _freezes_on(self, call):
        return list(filter(None, map(self.frozen_at.get, {None, call.caller.agent})))

    def committed(self, call, *, is_new, jumped_at):
        self._expect(not self._freezes_on(call), "booked while frozen")
        self._check_drift(call)
        if is_new:
            self._check_approval(call)
            self._check_rate(call.signed_at, jumped_at or 0)

    def _check_drift(self, call):
        terms = call.terms
        self._paid_payees[terms.endpoint].add(terms.payee)
        unapproved = self._paid_payees[terms.endpoint] - self._approved_payees[terms.endpoint]
        self._expect(len(unapproved) <= 1, "a second payee was not approved", terms)
        if not (call.is_approved or self._approved_holds[terms.offer]):
            price = self._approved_prices[terms.endpoint].get(terms.request, terms.amount)
            self._expect(terms.amount <= price, "dearer than was approved", terms, price)

    def _check_approval(self, call):
        terms = call.terms
        if self._approve_above and terms.amount > self._approve_above and not call.is_approved:
            agent = call.caller.agent
            self._approvals_used[terms.offer, agent] += 1
            given = list(self._approved_holds[terms.offer].values()).count(agent)
            is_covered = self._approvals_used[terms.offer, agent] <= given
            self._expect(is_covered, "more payments than approvals", terms)

    def _check_rate(self, signed_at, jumped_at):
        self._signing_times.append(signed_at)
        if self._per_minute and len(self._signing_times) > self._per_minute:
            first = min(self._signing_times[-self._per_minute - 1 :])
            self._expect(first <= max(self._clock.true - 60, jumped_at), "over the rate")
