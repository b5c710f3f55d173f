"""The money rules, judged from what callers did and what went over the wire.

The ledger is read only to be compared with that. It never says what a purchase is.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass

RETRY_WINDOW = 900
IDLE_WINDOWS = 4


class Violation(BaseException):
    """Not an Exception, so that the flow cannot take it for a failing port."""


class _RollBack(Exception):
    pass


@dataclass
class Signed:
    """What was seen of one nonce. Times are by the guard's clock."""

    caller: object  # the first to have it signed, whose run it is booked to
    began: float
    retry_from: float
    delivered: bool = False
    closed: bool = False


class Oracle:
    def __init__(self, clock, chain, store, caps):
        self._clock, self._chain, self._store, self._caps = clock, chain, store, caps
        self._callers = Counter()  # by what they want
        self._signed = {}  # by nonce
        self._sent = {}  # as an ordered set
        self._lapsed = set()
        self._ahead = 0.0  # the most that the guard's clock has been fast
        self._wire_changed = False
        self.ledger_changed = False
        self.on_wire = Counter()  # the nonces whose answer a caller is waiting for
        self.lapses = 0

    def caller_began(self, caller):
        self._callers[caller.want] += 1

    def challenge_arrived(self, caller):
        """Rule 10: a retry of an unkeyed purchase that has closed is a new purchase."""
        for signed in self._signed.values():
            closes = min(
                signed.retry_from + RETRY_WINDOW, signed.began + IDLE_WINDOWS * RETRY_WINDOW
            )
            if signed.caller.want == caller.want and not signed.delivered:
                signed.closed |= self._clock() >= closes

    def clock_jumped(self):
        self._ahead = max(self._ahead, self._clock.skew)
        for signed in self._signed.values():
            signed.began = min(signed.began, self._clock())
            signed.retry_from = min(signed.retry_from, self._clock())

    def signing(self, caller, nonce):
        """True if the nonce was signed before."""
        again = nonce in self._signed
        self._signed.setdefault(nonce, Signed(caller, self._clock(), self._clock()))
        return again

    def sending(self, header, authorization):
        """True if these bytes were sent before."""
        rows = self._store.write(lambda ledger: ledger.payments.where("header = ?", header))
        _require(rows, "sent before it was committed", authorization)
        again = authorization in self._sent
        self._sent[authorization] = None
        self._wire_changed = True
        return again

    def attempt_failed(self, nonce):
        """With anything but a 402, which does not restart the retry window."""
        self._signed[nonce].retry_from = self._clock()

    def delivered(self, nonce):
        self._signed[nonce].delivered = True

    def check(self):
        """Each signature that can still be cashed counts as a charge made now.

        So time alone cannot break a rule: only a step that sends or writes can.
        """
        if self._wire_changed or self.ledger_changed:
            exposure = self._exposure()
            self._check_charges(exposure)
            self._check_budgets(exposure)
            self._check_ledger(exposure)
        self._wire_changed = self.ledger_changed = False

    def _exposure(self):
        """For each slot, each (time, authorization) that was or may yet be its charge."""
        now, chain = self._clock.true, self._chain
        slots = defaultdict(list, {slot: [charge] for slot, charge in chain.charges.items()})
        for authorization in self._sent:
            if chain.cashable(authorization, now):
                slots[chain.slot(authorization)].append((now, authorization))
        return list(slots.values())

    def _check_charges(self, exposure):
        # Equal unkeyed callers may finish each other's purchases, so only their total is fixed.
        charges = Counter(self._signed[slot[0][1].nonce].caller.want for slot in exposure)
        closed = Counter(signed.caller.want for signed in self._signed.values() if signed.closed)
        for want, count in charges.items():
            purchases = 1 if want.key else self._callers[want] + closed[want]
            _require(count <= purchases, "charged twice", want, count, purchases)

    def _check_budgets(self, exposure):
        for scope, cap in self._caps.items():
            # A clock that is fast lets a payment out of the window early, and nobody can tell.
            start = self._clock.true - scope.span + self._ahead if scope.span else 0
            total = sum(
                max(authorization.amount for _, authorization in slot)
                for slot in exposure
                if slot[0][0] > start and _covers(scope, self._signed[slot[0][1].nonce].caller)
            )
            _require(total <= cap, "over budget", scope, total, cap)

    def _check_ledger(self, exposure):
        rows, tallies = self._read_ledger()
        by_nonce = {row.nonce: row for row in rows}
        for slot in exposure:
            for at, authorization in slot:
                row = by_nonce.get(authorization.nonce)
                _require(row, "missing from the ledger", authorization)
                _require(row.state != "lapsed", "lapsed though cashable", authorization)
                _require(row.micros >= authorization.amount, "undercounted", authorization)
                _require(row.expires_at >= at, "leaves the window early", authorization)
        lapsed = {row.nonce for row in rows if row.state == "lapsed"}
        for nonce in lapsed - self._lapsed:
            _require(not self.on_wire[nonce], "lapsed under a live call", nonce)
            self.lapses += 1
        self._lapsed = lapsed
        for scope, tally in tallies.items():
            start = self._clock() - scope.span if scope.span else 0
            counted = [row for row in rows if row.state != "lapsed" and row.expires_at > start]
            total = sum(row.micros for row in counted if _covers(scope, row))
            _require(tally == total, "tally differs from the sum", scope, tally, total)

    def _read_ledger(self):
        def read(ledger):
            # Reading a tally may repair it, so the transaction is undone.
            tallies = {scope: ledger.tallies.spent(scope) for scope in self._caps}
            raise _RollBack(ledger.payments.latest(None, False, None), tallies)

        try:
            self._store.write(read)
        except _RollBack as found:
            return found.args


def _covers(scope, booked):
    return scope.by == "all" or getattr(booked, scope.by) == scope.value


def _require(holds, rule, *evidence):
    if not holds:
        raise Violation(f"{rule}: {evidence}")
