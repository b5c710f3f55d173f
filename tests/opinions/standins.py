"""Stand-ins for the services, behind respx. No request leaves the process."""

import hashlib
import json

import httpx
import pytest
import respx

from guard402.io import destinations
from guard402.opinions.services import prechecked
from guard402.opinions.settings import SecondOpinions
from tests.shop import PAYEE, USDC, Shop, option, receipt

TARGET = "https://shop.alt/data"  # .alt is reserved, and outside the DNS
URLS = {name: f"https://{name}.test" for name in ("agent", "readiness", "diff", "reconcile")}
AGENT_PAYEE = "0x37cfCC8a29e9ff9458902B29E31E42dc7B718674"
SERVICE_PAYEE = "0x" + "c3" * 20
CHECK = URLS["agent"] + "/v1/products/endpoint-spot-check"
STATUS = URLS["agent"] + "/v1/products/payment-status"
LOOKUP = URLS["agent"] + "/v1/lookup"
READINESS = URLS["readiness"] + "/agent-services-mainnet/x402-readiness-preflight"
READINESS_TESTNET = URLS["readiness"] + "/agent-services/x402-readiness-preflight"
LINE = "QUOTE PAIR DIFF — changed: {} · same: {} · presence-only: 0 · unparseable: 0 — 2026-01-01Z"


def terms_hash(amount=10_000, payee=PAYEE, network="eip155:8453", asset=USDC):
    return hashlib.sha256(f"{network}|{asset}|{amount}|{payee}".lower().encode()).hexdigest()


def says(verdict="pay", **fields):
    sha256 = terms_hash() if verdict == "pay" else None
    reason = {"pay": "price_ok", "skip": "pay_to_mismatch"}.get(verdict, "timeout")
    return {"verdict": verdict, "reason": reason, "payment_terms_sha256": sha256} | fields


def settings(**given):
    """Every service is at its stand-in's URL."""
    homes = {"agent": "agent", "readiness": "readiness", "quote_diff": "diff"}
    homes["reconcile"] = "reconcile"
    located = {name: {"url": URLS[home]} | given.pop(name, {}) for name, home in homes.items()}
    return SecondOpinions(**located, **given)


class PaidRoute(Shop):
    """Asks its fee, then gives `document`, unless `answers` scripts something else."""

    def __init__(self, document, micros, payee, **terms):
        super().__init__(option(micros, payTo=payee, **terms))
        self.document, self.requests = document, []

    def __call__(self, request):
        self.requests.append(request)
        if "payment-signature" in request.headers and not self.answers:
            self.answers.append(httpx.Response(200, headers=receipt(), json=self.document))
        return super().__call__(request)

    @property
    def posted(self):
        return json.loads(self.requests[-1].content)


class Services:
    def __init__(self, router):
        self.router, self.addresses = router, ["93.184.216.34"]

    @property
    def requests(self):
        return [call.request for call in self.router.calls]

    def route(self, url):
        return self.router.route(url__regex=rf"^{url}(\?|$)")

    def free(self, url, document=None, status=200, **response):
        return self.route(url).respond(status, json=document, **response)

    def paid(self, url, document, micros, payee=SERVICE_PAYEE, **terms):
        route = PaidRoute(document, micros, payee, **terms)
        self.route(url).mock(side_effect=route)
        return route

    def agent(self, document=None, url=CHECK):
        return self.paid(url, says() if document is None else document, 20_000, AGENT_PAYEE)

    def readiness(self, verdict="PASS", *findings):
        return self.paid(READINESS, {"verdict": verdict, "findings": findings}, 5_000)

    def diff(self, changed=1):
        self.free(URLS["diff"] + "/criteria", {"criteria_id": "payability/v1"})
        self.free(URLS["diff"] + "/precheck", {"assessable": True})
        report = {"report": {"verdict": LINE.format(changed, 8 - changed)}}
        return self.paid(URLS["diff"] + "/diff", report, 10_000)

    def reconcile(self, result="HOLDS EXACTLY", micros=50_000, **quote):
        base = URLS["reconcile"]
        self.free(f"{base}/criteria", {"criteria_id": "subset-s-reconciliation/v1"})
        self.free(f"{base}/precheck", {"quote": {"step_count": 1} | quote})
        return self.paid(f"{base}/reconcile", {"reconciliation": result}, micros)


@pytest.fixture
def services(monkeypatch):
    with respx.mock(assert_all_called=False) as router:
        stand_ins = Services(router)
        monkeypatch.setattr(destinations, "system_resolver", lambda host: stand_ins.addresses)
        monkeypatch.setattr(prechecked, "PRECHECK_INTERVAL", 0)
        monkeypatch.setattr("guard402.opinions.fees.RESEND_PAUSE", 0)
        yield stand_ins
