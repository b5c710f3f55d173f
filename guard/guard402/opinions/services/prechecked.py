"""What quote diff and reconciliation share: published criteria, and a free pre-check."""

from typing import ClassVar

from guard402.io.runtime import HttpRuntime
from guard402.model.text import quoted
from guard402.opinions.services.answers import ServiceAnswer, ServiceError
from guard402.opinions.services.client import ServiceClient, sync_and_async

PRECHECK_INTERVAL = 5.0


class PrecheckedService(ServiceClient):
    CRITERIA: ClassVar[str]

    async def _criteria(self, runtime: HttpRuntime) -> ServiceAnswer:
        return await self._ask(runtime, "/criteria")

    async def _check_criteria(self, runtime: HttpRuntime) -> None:
        """The URL is the user's, so nothing of theirs is posted until the right service answers."""
        answer = await self._criteria(runtime)
        if (found := answer.raw.get("criteria_id")) != self.CRITERIA:
            problem = f'its criteria are {quoted(found)}, not "{self.CRITERIA}"'
            fix = "Check the service's URL."
            raise ServiceError("criteria_changed", self.NAME, problem, fix, answer=answer)

    async def _free_check(self, runtime: HttpRuntime, body: bytes) -> ServiceAnswer:
        """It has no published price, so the 402 that ends the day's allowance is not paid."""
        return await self._ask(runtime, "/precheck", body=body, interval=PRECHECK_INTERVAL)

    criteria, acriteria = sync_and_async(_criteria)
