"""A caller that wants one thing and retries for it, with the signer and seller that it meets."""

from asyncio import CancelledError
from functools import cache
from typing import NamedTuple

from guard402.dialects.registry import HTTP_DIALECTS
from guard402.model.encoding import decode_header
from guard402.model.request import describe_request
from guard402.purchase.errors import PaymentFailed, PaymentRefused
from guard402.purchase.flow import Flow
from guard402.purchase.ports import Answer, Attribution, Ports, Receipt, Signature
from tests.simulator.evm import Authorization
from tests.simulator.oracle import RETRY_WINDOW
from tests.simulator.scheduler import Crashed, Pause, Process

HOSTS = ("a.test", "b.test")
RUNS = ("one", "two")
DIALECT = HTTP_DIALECTS[0]
_BACKOFFS = (0, 0, 1, 20, 70, 310, 310, 850, 850, 1000, 3700)


class Want(NamedTuple):
    """Rule 8: the key if there is one, or else the URL."""

    host: str
    key: str
    path: str


class NetworkFault(Exception):
    pass


@cache
def _request(host, path, key, user):
    headers = {"idempotency-key": key, "authorization": user}
    return describe_request("GET", f"https://{host}{path}", headers)


class Caller:
    def __init__(self, world):
        choice = world.random.choice
        self.world = world
        self.host = choice(HOSTS[:1] * 3 + HOSTS)
        self.path, self.key = choice(("/x", "/x", "/x", "/y")), choice(("", "", "", "k", "l"))
        self.run = choice((None, *RUNS))
        self.want = Want(self.host, self.key, "" if self.key else self.path)

    async def live(self):
        world = self.world
        world.oracle.caller_began(self)
        for _ in range(world.random.randint(1, 6)):
            if await self._try():
                return
            backoff = world.random.choice(_BACKOFFS)
            if world.happens("status during a retry"):
                world.scheduler.start(world.operate(), backoff)
            await Pause(backoff)

    async def _try(self):
        """True once there is no reason to try again."""
        world, call = self.world, Call(self)
        try:
            outcome = await call.process.run(call.fetch())
        except (PaymentRefused, PaymentFailed) as error:
            outcome = error.code
        except NetworkFault:
            outcome = "network fault"
        except Crashed:
            outcome = "delivered" if call.body_read else "crashed"
        except CancelledError:
            # A delivery that the caller never saw is taken back, unless that write is hit too.
            outcome = "delivered" if call.body_read and call.process.faults > 1 else "cancelled"
        world.note(outcome, self.want)
        if outcome == "delivered":
            world.oracle.delivered(call.nonce)
        return outcome in ("delivered", "already-delivered", "key-reused")


class Call:
    """One request, as the transport makes it. It is the flow's Wallet and Seller too."""

    def __init__(self, caller):
        world = self._world = caller.world
        self._caller = caller
        self.process = Process(world, lambda: world.oracle.challenge_arrived(caller))
        self.family = world.chain.family
        self.address = world.chain.payers[world.happens("other wallet")]
        self.nonce, self.body_read = None, False

    async def fetch(self):
        world, caller = self._world, self._caller
        user = "bob" if world.happens("other credentials") else "alice"
        request = _request(caller.host, caller.path, caller.key, user)
        flow = Flow(
            self._buyer(),
            self.process,
            request,
            world.challenge(),
            DIALECT,
            Attribution(caller.run),
        )
        attempt, status = await flow.buy(self)
        if status >= 400:
            return "error status"
        await attempt.watch(self._on_wire(self._read_body()))
        self.body_read = True
        await attempt.end(delivered=True)
        return "delivered"

    def _buyer(self):
        world = self._world
        return Ports(
            policy=world.policy,
            store=self.process,
            schemes=world.chain.schemes,
            wallets={self.family: self},
            chain=world,
            opinions=None,
            approver=None if world.happens("no approver") else world.approve,
            on_alert=lambda alert: None,
            on_payment=lambda payment: None,
            retry_window=RETRY_WINDOW,
            paid_timeout=0.1,  # two polls for a key that is in flight
        )

    async def sign(self, order, runtime):
        world, quote = self._world, order.quote
        await world.pause("slow signer")
        if world.happens("failing signer"):
            raise ConnectionError
        if world.oracle.signing(self._caller, order.nonce):
            world.note("re-sign", order.nonce)
        terms = order.nonce, quote.amount, quote.option.pay_to, order.valid_until
        return Signature({"signed": [quote.asset.network, self.address, *terms]}, order.valid_until)

    async def pay(self, dialect, header):
        world = self._world
        authorization = Authorization(*decode_header(header)["payload"]["signed"])
        self.nonce = authorization.nonce
        world.note(
            "resend" if world.oracle.sending(header, authorization) else "send", authorization
        )
        if world.first_sender.setdefault(self.nonce, self._caller) is not self._caller:
            world.note("takeover from another caller")
        answer = await self._on_wire(self._exchange(authorization))
        if answer.status > 402:
            world.oracle.attempt_failed(self.nonce)
        return answer

    async def _on_wire(self, step):
        oracle = self._world.oracle
        oracle.on_wire[self.nonce] += 1
        try:
            return await step
        except (NetworkFault, CancelledError):
            oracle.attempt_failed(self.nonce)
            raise
        finally:
            oracle.on_wire[self.nonce] -= 1

    async def _exchange(self, authorization):
        world = self._world
        await world.pause()
        if world.happens("lost request"):
            raise NetworkFault
        answer = self._sell(authorization)
        await world.pause("slow seller")
        if world.happens("lost answer"):
            raise NetworkFault
        return answer

    def _sell(self, authorization):
        world, chain, now = self._world, self._world.chain, self._world.clock.true
        usable, paid = chain.cashable(authorization, now), False
        if world.happens("late cashing"):
            if usable:
                chain.cash_last_moment(authorization)
        elif not world.happens("no cashing"):
            paid = chain.cash(authorization, now)
        status = 200 if usable or world.happens("replay") else 402
        if world.happens("seller error"):
            status = world.random.choice((402, 429, 502, 502))
        receipt = Receipt(paid != world.happens("lying receipt"), "0x" + "7" * 64, "")
        return Answer(status, status, None if world.happens("no receipt") else receipt)

    async def _read_body(self):
        await self._world.pause("slow seller")
        if self._world.happens("broken body"):
            raise NetworkFault
