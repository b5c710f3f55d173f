"""The reconciliation service. Its record schema is unpublished, so a record is posted unchanged."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from guard402.io.runtime import HttpRuntime
from guard402.model import limits
from guard402.model.encoding import dump_json, load_json
from guard402.model.errors import InputError
from guard402.model.money import format_dollars
from guard402.opinions.services.answers import (
    ServiceAnswer,
    ServiceError,
    failure,
    first_named,
    named_values,
    passed_over,
)
from guard402.opinions.services.client import FeePayer, MaxFee, sync_and_async, typed
from guard402.opinions.services.prechecked import PrecheckedService

BLOCK_MICROS = 50_000
BLOCK_STEPS = 1000

RESULTS = ("HOLDS EXACTLY", "DOES NOT HOLD", "CANNOT CLOSE")

Record = bytes | Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class ReconcileAnswer(ServiceAnswer):
    """The reconciliation service's signed report on a run record."""

    @property
    def verdict(self) -> str:
        """HOLDS EXACTLY, DOES NOT HOLD or CANNOT CLOSE, or "" if none can be read."""
        for name, value in named_values(self.raw):
            if name in ("reconciliation", "verdict_line", "F6"):
                found = [result for result in RESULTS if result in dump_json(value)]
                if len(found) == 1:  # A copy of the criteria names all three.
                    return found[0]
        return ""


class ReconcileClient(PrecheckedService):
    """A client for the reconciliation service, which signs a report on a run record.

    Each method blocks, and has an async twin with an `a` before its name.

    Args:
        guard: The guard that pays the fees, under its policy.
        url: The service's base URL. The default is `url` under `[opinions.reconcile]`.

    Raises:
        InputError: The URL is invalid, or none is set.
    """

    NAME = "the reconciliation service"
    CRITERIA = "subset-s-reconciliation/v1"

    def __init__(self, guard: FeePayer, url: str | None = None) -> None:
        super().__init__(guard, "reconcile", url)

    async def _precheck(self, runtime: HttpRuntime, record: Record) -> ServiceAnswer:
        """Asks, for free, whether the service accepts a record, and what it would charge.

        Args:
            record: The record's bytes or parsed JSON. All of it is sent.

        Returns:
            The answer, whose `raw` holds the quote.

        Raises:
            InputError: The record is not JSON.
            ServiceError: The service cannot be asked about this, or gave no usable answer.
        """
        return await self._free_check(runtime, self._read(record)[0])

    async def _reconcile(self, runtime: HttpRuntime, record: Record) -> ReconcileAnswer:
        """Pays for a report, after checking the service's criteria and its free pre-check.

        Args:
            record: The record's bytes or parsed JSON. All of it is sent.

        Returns:
            The signed report.

        Raises:
            InputError: The record is not JSON.
            ServiceError: The service cannot be asked about this, or gave no usable answer.
        """
        body, most_steps = self._read(record)
        await self._check_criteria(runtime)
        micros = self._fee(await self._free_check(runtime, body), most_steps)
        max_fee = MaxFee(micros, pay_to=self._pay_to)
        answer = await self._ask(runtime, "/reconcile", body=body, max_fee=max_fee)
        return typed(ReconcileAnswer, answer)

    def _read(self, record: Record) -> tuple[bytes, int]:
        """Returns the bytes to post, and the most steps that they could hold under any schema."""
        body = record if isinstance(record, bytes) else dump_json(dict(record)).encode()
        if len(body) > limits.PAIR_BYTES:
            cap = limits.PAIR_BYTES
            raise passed_over(self.NAME, f"the record is over its cap of {cap:,} bytes")
        try:
            document = load_json(body)
        except ValueError as error:
            raise InputError("bad_record", f"The record is not JSON in UTF-8: {error}") from None
        steps = first_named(document, ("steps",), list)
        lists = (value for _, value in named_values({"": document}) if isinstance(value, list))
        return body, max(map(len, lists), default=0) if steps is None else len(steps)

    def _fee(self, precheck: ServiceAnswer, most_steps: int) -> int:
        raw = precheck.raw
        steps = first_named(raw, ("step_count", "steps"), int)
        if steps is None or raw.get("assessable") is False or raw.get("error"):
            raise failure(precheck, "not_assessable", "its pre-check did not quote for the record")
        due = fee_for(min(steps, most_steps))
        quoted = max(fee_for(steps), first_named(raw, ("price_usdc_units",), int) or 0)
        if quoted > due:
            problem = (
                f"it quotes {format_dollars(quoted)}, and its fee rule gives {format_dollars(due)}"
            )
            raise ServiceError("fee_changed", self.NAME, problem, answer=precheck)
        return due

    precheck, aprecheck = sync_and_async(_precheck)
    reconcile, areconcile = sync_and_async(_reconcile)


def fee_for(steps: int) -> int:
    return BLOCK_MICROS * max(1, -(-steps // BLOCK_STEPS))
