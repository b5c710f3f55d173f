"""A made-up scheme, to show that a new one takes one file and one registration.

Its payment is a signed note of a nonce and a ceiling. The ceiling is the price plus `extra.tip`.
"""

from guard402.model.addresses import keccak256
from guard402.model.chain_evidence import NO_ANSWER
from guard402.model.findings import Reason
from guard402.purchase.ports import Signature
from guard402.schemes.evm.eip712 import TypedData


class TipRule:
    RULE = Reason("toy-tip", "blocking", "A toy option's tip is a number.", "Tell the seller.")

    def check(self, subject):
        option = subject.option
        if option.scheme == "toy" and not isinstance(option.extra.get("tip"), int):
            return self.RULE.failed("the tip is not a number")
        return None


class Toy:
    id = name = "toy"
    family = "eip155"
    retry = "same_nonce"
    is_metered = False
    allowance = None
    rules = (TipRule(),)

    def handles(self, option):
        return (option.scheme, option.family) == (self.name, self.family)

    def obstacle(self, challenge, option, asset):
        return None

    def ceiling(self, option):
        tip = option.extra.get("tip")
        return option.amount + tip if option.amount and isinstance(tip, int) else None

    def check_payer(self, option, payer):
        return ()

    async def sign(self, order, wallet, runtime):
        note = {"nonce": order.nonce, "ceiling": order.quote.amount, "until": order.valid_until}
        digest = keccak256(str(note).encode())
        signature = await wallet.sign(TypedData({}, {}, "Note", note, digest), runtime)
        return Signature(note | {"signature": signature.hex()}, order.valid_until)

    def chain_reader(self):
        return self  # It has no chain, so no node can tell anything.

    def complete_question(self, ledger_question, payment):
        return ledger_question

    def read(self, rpc, question):
        return iter(())

    def judge(self, question, readings):
        return NO_ANSWER
