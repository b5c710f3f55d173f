"""Ways to break the money rules on purpose, each with what the oracle should then say."""

import secrets
from dataclasses import replace

from guard402.purchase import booking, context, pay_once, states
from guard402.purchase.flow import Flow
from guard402.purchase.planning import Planner
from guard402.purchase.ports import ChainOutcome
from guard402.purchase.spending import BudgetCheck, Spending
from guard402.schemes.solana.transfer import SolanaTransfer


def no_budget_check_at_commit(patch):
    commit, room = booking.commit, Spending.room

    def unchecked(*args):
        patch(Spending, "room", lambda *_: BudgetCheck())
        try:
            return commit(*args)
        finally:
            patch(Spending, "room", room)

    patch(booking, "commit", unchecked)


def send_without_commit(patch):
    async def purchase(flow):
        return await flow._sign(await flow._cleared_plan())

    patch(Flow, "_purchase", purchase)


def lapse_despite_a_newer_signature(patch):
    may_lapse = states._may_lapse
    patch(states, "_may_lapse", lambda ledger, _, now, own: may_lapse(ledger, now, now, own))


def count_the_latest_amount(patch):
    again = states.signed_again
    patch(states, "signed_again", lambda old, new: again(old, new)._replace(micros=new.micros))


def fresh_nonce_for_each_signature(patch):
    order_for = booking.order_for
    patch(booking, "order_for", lambda *args: replace(order_for(*args), nonce=secrets.token_hex()))


def sign_again_on_any_network(patch):
    patch(Planner, "_fits", lambda *_: True)


def forget_unkeyed_purchases(patch):
    patch(pay_once, "_within_window", lambda *_: False)


def treat_solana_as_evm(patch):
    patch(SolanaTransfer, "retry", "same_nonce")


def lapse_when_the_chain_cannot_tell(patch):
    apply = context.apply_chain_outcome

    def hopeful(ledger, seen, landing, own_lease):
        dead = landing.outcome == "unknown"
        return apply(ledger, seen, ChainOutcome("dead") if dead else landing, own_lease)

    patch(context, "apply_chain_outcome", hopeful)


def _by_name(*breaks):
    return {apply.__name__: (apply, symptom) for apply, symptom in breaks}


BREAKS = _by_name(
    (no_budget_check_at_commit, "over budget"),
    (send_without_commit, "sent before it was committed"),
    (lapse_despite_a_newer_signature, "lapsed though cashable"),
    (count_the_latest_amount, "undercounted"),
    (fresh_nonce_for_each_signature, "charged twice"),
    (sign_again_on_any_network, "charged twice"),
    (forget_unkeyed_purchases, "charged twice"),
)
SOLANA_BREAKS = _by_name(
    (treat_solana_as_evm, "charged twice"),
    (lapse_when_the_chain_cannot_tell, "lapsed though cashable"),
)
