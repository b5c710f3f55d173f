"""The codes that only `preflight`, `check` and `scan` give. A payment never gives them."""

from dataclasses import dataclass
from typing import Literal

from guard402.model.findings import SELLER_MUST_FIX, Finding, FindingStatus, Reason

CheckVerdict = Literal["pay", "skip", "recheck"]


@dataclass(frozen=True, slots=True)
class Code:
    """A `reason_code` of `check`. `preflight` uses those about the probe as findings too."""

    slug: str
    verdict: CheckVerdict
    summary: str
    fix: str

    def finding(self, message: str, fix: str = "") -> Finding:
        status: FindingStatus = "FAIL" if self.verdict == "skip" else "INCONCLUSIVE"
        return Finding(self.slug, status, True, message, fix or self.fix)


CODES: dict[str, Code] = {}


def _code(slug: str, verdict: CheckVerdict, summary: str, fix: str) -> Code:
    CODES[slug] = Code(slug, verdict, summary, fix)
    return CODES[slug]


_LATER = "Try again later."
_ASK = "Pay only if the seller confirms the change."

SSRF_BLOCKED = _code(
    "ssrf_blocked",
    "skip",
    "The URL, or one that it redirects to, is not https on port 443 at a public address, or holds "
    "a password. No connection was made to it.",
    "If the server is your own, pass --allow-private, or allow_private=True in Python.",
)
DNS_ERROR = _code("dns_error", "recheck", "The host name did not resolve.", "Check the spelling.")
TIMEOUT = _code("timeout", "recheck", "No answer came within the probe's deadline.", _LATER)
UNREACHABLE = _code(
    "unreachable",
    "recheck",
    "The connection or its TLS check failed, or the redirects led to no answer.",
    "Check the URL, or try again later. The probe never goes through a proxy.",
)
FREE_TRIAL = _code(
    "free_trial_active",
    "recheck",
    "The seller answered with a free-trial header and no challenge.",
    "Check again once the trial is used up.",
)
SERVER_ERROR = _code("server_error", "recheck", "The seller answered with a 5xx.", _LATER)
RATE_LIMITED = _code("rate_limited", "recheck", "The seller answered with a 429.", _LATER)
WAF_CHALLENGE = _code(
    "waf_challenge",
    "recheck",
    "A firewall answered with a 403 and a test for browsers.",
    "Try again later, or ask the seller to let programs through.",
)
NO_PAYWALL = _code(
    "no_paywall",
    "skip",
    "The answer holds no x402 challenge.",
    "Check the URL and the method. The endpoint may be free, gone, or on another protocol.",
)
BAD_CHALLENGE = _code(
    "bad_challenge",
    "skip",
    "The challenge cannot be read, or a blocking rule stops every option. The findings say which.",
    SELLER_MUST_FIX,
)
PRICE_MISMATCH = _code(
    "price_mismatch", "skip", "The price is more than 1% over the claimed price.", _ASK
)
NETWORK_MISMATCH = _code(
    "network_mismatch",
    "skip",
    "No option is on the expected network.",
    "Pay on a network that is offered, or use another seller.",
)
PAY_TO_MISMATCH = _code(
    "pay_to_mismatch", "skip", "No option on the expected network pays the expected wallet.", _ASK
)
NETWORK_UNSUPPORTED = _code(
    "network_unsupported",
    "skip",
    "The asset table does not cover the option's network.",
    "If it is an EVM or Solana network that you use, list its dollar token in policy.assets.",
)
ASSET_NOT_USDC = _code(
    "asset_not_usdc",
    "skip",
    "The option's token is neither USDC nor another dollar token in the asset table.",
    "If the token is worth one dollar, list it in policy.assets.",
)
PRICE_OK = _code(
    "price_ok", "pay", "An option is sound, and within 1% of the claimed price if there is one.", ""
)
PRICE_BELOW = _code(
    "price_below_listing", "pay", "An option is sound, and over 1% under the claimed price.", ""
)

CHALLENGE_STATUS = Reason(
    "challenge-status",
    "advisory",
    "The challenge comes with status 402. Clients, ours too, pay no other answer.",
    SELLER_MUST_FIX,
)
SPECIFICATION = Reason(
    "specification",
    "advisory",
    "The official SDKs can read the challenge: it is where its version belongs, in padded base64 "
    "if it is a header, with that version's fields, types and names of networks.",
    "guard402 reads it anyway, but other buyers cannot. Only the seller can mend this.",
)
EXPECTATION = Reason(
    "expectation",
    "advisory",
    "One option meets all that was expected: network, asset, amount, price and payee.",
    _ASK,
)
LISTING = Reason(
    "listing",
    "advisory",
    "The live challenge keeps to its listing: one listed option at least, no new payee for it, "
    "and no price more than 1% higher.",
    "Trust the live challenge, not the listing, and pay only if its terms suit you.",
)
BAD_ENTRY = Reason(
    "bad-entry",
    "advisory",
    "A line, an entry or a page of a scan's input cannot be used. The rest is still scanned.",
    "Mend or remove that entry.",
)
NOT_PROBED = Reason(
    "not-probed",
    "advisory",
    "A listed resource is not an HTTP endpoint, so a scan cannot tell. It is inconclusive.",
    "An MCP tool is checked when a guarded session calls it.",
)
SHELL_RULES = (CHALLENGE_STATUS, SPECIFICATION, EXPECTATION, LISTING, BAD_ENTRY, NOT_PROBED)
