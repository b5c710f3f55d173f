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
        """Returns the criteria that the service applies, for free.

        Raises:
            ServiceError: The service gave no usable answer.
        """
        return await self._ask(runtime, "/criteria")

    async def _check_criteria(self, runtime: HttpRuntime) -> None:
        """Checks that the user's URL leads to the right service, before their data is posted."""
        answer = await self._criteria(runtime)
        if (found := answer.raw.get("criteria_id")) != self.CRITERIA:
            problem = f'its criteria are {quoted(found)}, not "{self.CRITERIA}"'
            fix = "Check the service's URL."
            raise ServiceError("criteria_changed", self.NAME, problem, fix, answer=answer)

    async def _free_check(self, runtime: HttpRuntime, body: bytes) -> ServiceAnswer:
        """Runs the pre-check. It has no published price, so a 402 from it is never paid."""
        return await self._ask(runtime, "/precheck", body=body, interval=PRECHECK_INTERVAL)

    criteria, acriteria = sync_and_async(_criteria)
