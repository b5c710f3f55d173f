"""Every reason for a refusal, a hold or an alert that is not one of the rules."""

from typing import Literal

from guard402.model.errors import ChallengeError, StoreError
from guard402.model.findings import SELLER_MUST_FIX, Finding, Reason
from guard402.model.networks import EVM, SOLANA, family_of, network_name

REASONS: dict[str, Reason] = {}


def _reason(
    slug: str, effect: Literal["blocking", "held", "alert"], summary: str, fix: str
) -> Reason:
    REASONS[slug] = Reason(slug, effect, summary, fix)
    return REASONS[slug]


# Reading the challenge
NOT_X402 = _reason(
    "not-x402",
    "blocking",
    "The answer carries no x402 challenge. The guard passes such an answer through.",
    "Read the answer: the seller may want a key, credits or another payment protocol.",
)
CHALLENGE_UNREADABLE = _reason(
    "challenge-unreadable",
    "blocking",
    "The 402 claims to be x402, but cannot be decoded or has an unknown version.",
    SELLER_MUST_FIX,
)
CHALLENGE_LIMIT = _reason(
    "challenge-limit",
    "blocking",
    "The 402 is past a limit on size, depth, options or time.",
    "If it was slow, try again. Otherwise the seller must send a smaller challenge.",
)
ASKS_TO_SIGN_IN = "it asks for a wallet sign-in (sign-in-with-x)"
NO_OPTIONS = _reason(
    "no-options",
    "blocking",
    "The challenge offers no way to pay. If it asks for a wallet sign-in, see policy.sign_in.",
    "The seller may be out of service: try again later.",
)

# Policy
HOST_DENIED = _reason(
    "host-denied",
    "blocking",
    "The host is in policy.deny_hosts, or missing from policy.allow_hosts.",
    "To pay this host, change that list.",
)
PLAIN_HTTP = _reason(
    "plain-http",
    "blocking",
    "The request is plain http to another machine, so anyone on the way could swap the payee.",
    "Use https, or set unsafe_allow_http for this host.",
)
NETWORK_DENIED = _reason(
    "network-denied",
    "blocking",
    "The option's network is missing from policy.networks.",
    "To pay on it, add it to policy.networks.",
)
NO_SIGNER = _reason(
    "no-signer",
    "blocking",
    "There is no key for the option's network.",
    "Pass Guard(signers=[...]), run `guard402 init`, or set GUARD402_EVM_KEY or "
    "GUARD402_SOLANA_KEY.",
)
PAYEE_DENIED = _reason(
    "payee-denied",
    "blocking",
    "The payee is in policy.deny_payees, or missing from policy.allow_payees or the host's pay_to.",
    "If the seller confirms this address, change that list.",
)
PRICE_CAP = _reason(
    "price-cap",
    "blocking",
    "The price is over the per_payment of the policy or the agent, or over the host's max_price.",
    "If the price is right, raise that cap.",
)
DEPOSIT = _reason(
    "deposit",
    "blocking",
    "Under another payer, the option could lock up more than its price.",
    "To allow it, name the scheme in policy.deposit_schemes. The price cap then applies to the "
    "deposit.",
)
NO_RPC = _reason(
    "no-rpc",
    "blocking",
    "The option draws on a Permit2 allowance, which no RPC could read.",
    "Name RPCs for that network in the `rpc` setting. With two, a metered call drops from its "
    "ceiling to its real charge.",
)
ALLOWANCE = _reason(
    "allowance",
    "blocking",
    "The wallet's Permit2 allowance, less what is in flight, does not cover the option.",
    "Give it one with `guard402 allowance`, or set policy.permits = true.",
)
ALLOWANCE_BUSY = _reason(
    "allowance-busy",
    "blocking",
    "Other payments, or another's permit, still took up the allowance after paid_timeout.",
    "Try again when they are cashed or have expired. For parallel calls, give a larger allowance "
    "with `guard402 allowance`.",
)
BUDGET = _reason(
    "budget",
    "blocking",
    "The payment would go past the cap for the hour, the day, the month, the host, the agent, "
    "the run or the fees.",
    "Raise that cap, or wait for earlier payments to leave its window.",
)
UNDELIVERED = _reason(
    "undelivered-cap",
    "blocking",
    "The seller has failed to deliver policy.undelivered_per_host of purchases in a day.",
    "To list them: guard402 payments --undelivered. A retry that is delivered frees its share, but "
    "one with no Idempotency-Key pays again after retry_window, or under policy.rebuy. To risk "
    "more on this seller, raise policy.undelivered_per_host.",
)
RATE_LIMIT = _reason(
    "rate-limit",
    "blocking",
    "policy.payments_per_minute have been made in the last minute.",
    "Look for a runaway loop. Otherwise wait, or raise policy.payments_per_minute.",
)
FROZEN = _reason(
    "frozen",
    "blocking",
    "Someone froze the store or the agent, which stops every process from paying for it.",
    "To pay again: guard402 freeze --off",
)
NO_AGENT = _reason(
    "no-agent",
    "blocking",
    "policy.require_agent is set, and the call is booked to no agent.",
    "Make the call inside guard.scope(agent=...), or pass --agent. A new thread starts outside "
    "any scope.",
)

# Holds
PRICE_RISE = _reason(
    "price-rise",
    "held",
    "The price is more than 1% over the baseline, over that of paths like it, or over a probe's.",
    "Approve the new price, or set priced_by_request for this host.",
)
PAYEE_CHANGE = _reason(
    "payee-change",
    "held",
    "The payee that would be signed for is not in the baseline, or is not one that a probe saw.",
    "Approve the new payee, or set rotating_payee for this host.",
)
REAL_MONEY = _reason(
    "real-money",
    "held",
    "An endpoint that has only ever offered testnets asks for real money.",
    "If you mean to pay it real money, approve that. If not, list testnets in policy.networks.",
)
APPROVE_ABOVE = _reason(
    "approve-above",
    "held",
    "The price is over the approve_above of the policy or the agent. An approval is good for one "
    "payment by that agent, within a day.",
    "Approve the payment, or raise policy.approve_above.",
)
DENIED = _reason(
    "denied",
    "blocking",
    "A person denied this request at these exact terms, within the last day.",
    "To take the denial back, approve the hold by its id.",
)

# Paying once
KEY_DELIVERED = _reason(
    "already-delivered",
    "blocking",
    "A purchase with this Idempotency-Key was paid and delivered.",
    "To buy again on purpose, send a new Idempotency-Key. That pays again.",
)
KEY_REUSED = _reason(
    "key-reused",
    "blocking",
    "The Idempotency-Key belongs to a purchase with another method, URL, body or Range.",
    "To retry that purchase without paying twice, send its first request unchanged, with the same "
    "timestamps and ids. A new Idempotency-Key makes a new purchase, and pays again.",
)
KEY_IN_FLIGHT = _reason(
    "in-flight",
    "blocking",
    "Another call with this Idempotency-Key was still going after paid_timeout.",
    "Let that call end, or close its response, then try again with the same key.",
)
RETRY_MISMATCH = _reason(
    "retry-mismatch",
    "blocking",
    "An earlier attempt at this purchase may still be charged, and no option and wallet can reuse "
    "its payer, network and token.",
    "Retry with the wallet that signed it, when the seller offers that network. A retry with a new "
    "Idempotency-Key, or with none after retry_window, pays again.",
)
RETRY_UNSAFE = _reason(
    "retry-unsafe",
    "blocking",
    "An earlier payment for this purchase cannot be resent, and the chain does not show it dead. "
    "A new one could not share its nonce: it is on Solana, or the nonce derives from terms that "
    "have changed.",
    "Set two RPCs for its network and try again in a few minutes. A retry with a new "
    "Idempotency-Key, or with none after retry_window, pays again.",
)
UNOWNED_PURCHASE = _reason(
    "unowned-purchase",
    "blocking",
    "Release 0.1.0 left this request's purchase open, or used its Idempotency-Key, and kept no "
    "record of which agent asked.",
    "To finish it at no new charge, repeat the request with no agent, and with require_agent off. "
    "An agent's request with a new Idempotency-Key, or with none after retry_window, pays again.",
)
PAID_REDIRECT = _reason(
    "paid-redirect",
    "blocking",
    "A paid answer redirected to another paywall, and one request makes one payment at most.",
    "Ask for the URL that it redirects to instead. That is another purchase, and pays again.",
)

# Signing on Solana
NO_BLOCKHASH = _reason(
    "no-blockhash",
    "blocking",
    "A Solana payment needs a recent blockhash, and neither the seller nor an RPC gave one.",
    'Give the `rpc` setting a URL for this network, as in rpc = {"solana": "https://…"}, or set '
    'rpc = "public".',
)
NO_TOKEN_ACCOUNT = _reason(
    "no-token-account",
    "blocking",
    "An RPC shows that the Solana payee has no account for the token, so the transfer would fail.",
    "The seller must create its token account, for example by receiving any amount of the token.",
)

# Our own side
SIGNER_FAILED = _reason(
    "signer-failed",
    "blocking",
    "The signer raised, signed with another key, or took so long that the payment would expire. "
    "Or it is a contract wallet, and no RPC confirmed its signature.",
    "Check the signer, then try again.",
)
STORE_UNAVAILABLE = _reason(
    "store-unavailable",
    "blocking",
    "The store cannot be written, and no payment is made off the record.",
    "Mend the store, then try again.",
)

# Alerts
PRICE_CHANGE = _reason(
    "price-change",
    "alert",
    "The price fell, rose by 1% at most, or rose on an endpoint that is priced by request.",
    "Nothing is needed. Caps and budgets still apply.",
)
NEW_PAYEE = _reason(
    "new-payee",
    "alert",
    "A new payee appeared on a new endpoint of a known seller, or in an option that is not signed.",
    "If you do not expect it, pin the seller's pay_to.",
)
OLD_PAYEE = _reason(
    "old-payee",
    "alert",
    "A payee that an approval replaced is back. It can still be paid.",
    "If the seller no longer owns that address, add it to policy.deny_payees.",
)
TERMS_CHANGE = _reason(
    "terms-change",
    "alert",
    "The networks, assets, token account, timeout, description or memo form changed.",
    "To see how: guard402 history",
)
BUDGET_LOW = _reason(
    "budget-low",
    "alert",
    "A payment took a budget to 80% or more.",
    "To see where the money went: guard402 payments",
)
UNRECORDED = _reason(
    "outcome-unrecorded",
    "alert",
    "The store failed after a payment was sent. The payment still counts, and this process writes "
    "its outcome when the store is back.",
    "Mend the store. If this process ends first, the purchase stays on record as undelivered.",
)
SIGN_IN_FAILED = _reason(
    "sign-in-failed",
    "alert",
    "A wallet sign-in was not sent, since it was not safe to sign, or the seller answered it with "
    "an error.",
    "Report it to the seller, or set sign_in = false for this host.",
)
CONFIG_REJECTED = _reason(
    "config-rejected",
    "alert",
    "The config of a running command changed, and cannot be used. The earlier one stays in force.",
    "Mend the file, and it is picked up. To change the store or a key, restart the command.",
)
SELLER_DOWN = _reason(
    "seller-down",
    "alert",
    "A watched endpoint failed twice with no challenge in between.",
    "To see what it answers: guard402 preflight",
)
SELLER_FREE = _reason(
    "seller-free",
    "alert",
    "A watched endpoint that used to charge answered twice without asking for payment.",
    "If you run it, check its paywall. To see what it answers: guard402 preflight",
)
SELLER_BACK = _reason(
    "seller-back",
    "alert",
    "A watched endpoint that was down, or had stopped charging, asks for payment again.",
    "Nothing is needed.",
)
ALERT_TEST = _reason(
    "alert-test",
    "alert",
    "Somebody ran guard402 alerts --test.",
    "Nothing is needed.",
)

# Second opinions
OPINION_NO = _reason(
    "opinion-no",
    "blocking",
    "A service that the guard was set to ask advises against this payment.",
    "To see its answer beside ours: guard402 check --remote, or guard402 preflight --remote",
)
OPINION_MISSING = _reason(
    "opinion-missing",
    "alert",
    "A service was down, slow, out of quota, undecided or passed over. This blocks the payment if "
    'opinions.if_no_answer is "refuse".',
    'opinions.if_no_answer, "continue" or "refuse", decides whether such a payment goes on.',
)
OPINION_NOTE = _reason(
    "opinion-note",
    "alert",
    "A service found something that is advisory, is about another option, or confirms drift.",
    "To see the endpoint's findings: guard402 preflight --remote",
)


def no_signer(network: str) -> Finding:
    fix = {
        EVM: "Set GUARD402_EVM_KEY, pass an EvmSigner in Python, or make a key: guard402 init",
        SOLANA: "Set GUARD402_SOLANA_KEY, or pass a SolanaSigner in Python.",
    }.get(family_of(network), "guard402 signs only on EVM networks and Solana.")
    return NO_SIGNER.failed(f"there is no key for {network_name(network)}", fix)


def store_unavailable(error: StoreError) -> Finding:
    return STORE_UNAVAILABLE.failed(error.message.rstrip("."), error.fix)


def unreadable(error: ChallengeError) -> Finding:
    return REASONS[error.code].failed(error.message)
