"""An agent-side guard for x402 payments.

The public names are those in `__all__` here and in `guard402.httpx2`, `guard402.mcp` and
`guard402.testing`. Each loads on first use, so that importing guard402 costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from guard402.alerts.settings import AlertSinks as AlertSinks
    from guard402.api.diff import diff as diff
    from guard402.api.guard import Guard as Guard
    from guard402.api.opinion_settings import SecondOpinions as SecondOpinions
    from guard402.api.preflight import apreflight as apreflight
    from guard402.api.preflight import preflight as preflight
    from guard402.api.reconcile import precheck as precheck
    from guard402.api.reconcile import reconcile as reconcile
    from guard402.api.report_keys import report_keys as report_keys
    from guard402.api.report_keys import sign_report as sign_report
    from guard402.api.report_keys import verify_report as verify_report
    from guard402.api.run import Run as Run
    from guard402.api.scan import ScanInterrupted as ScanInterrupted
    from guard402.api.scan import ascan as ascan
    from guard402.api.scan import scan as scan
    from guard402.api.service_clients import AgentClient as AgentClient
    from guard402.api.service_clients import QuoteDiffClient as QuoteDiffClient
    from guard402.api.service_clients import ReadinessClient as ReadinessClient
    from guard402.api.service_clients import ReconcileClient as ReconcileClient
    from guard402.api.spot_check import acheck as acheck
    from guard402.api.spot_check import check as check
    from guard402.api.status import PaymentStatus as PaymentStatus
    from guard402.api.usage import BudgetUsage as BudgetUsage
    from guard402.api.wallet import Balance as Balance
    from guard402.audit.reconcile.precheck import Precheck as Precheck
    from guard402.audit.reconcile.report import Reconciliation as Reconciliation
    from guard402.audit.signing import Verification as Verification
    from guard402.checks.diff import QuoteDiff as QuoteDiff
    from guard402.checks.finding import Finding as Finding
    from guard402.checks.policy import HostPolicy as HostPolicy
    from guard402.checks.policy import Policy as Policy
    from guard402.checks.preflight import PreflightResult as PreflightResult
    from guard402.checks.scan_report import ScanReport as ScanReport
    from guard402.checks.scan_report import ScanResult as ScanResult
    from guard402.checks.spot_check import CheckResult as CheckResult
    from guard402.protocol.assets import Asset as Asset
    from guard402.protocol.errors import GuardError as GuardError
    from guard402.purchase.decision import Alert as Alert
    from guard402.purchase.decision import Decision as Decision
    from guard402.purchase.errors import PaymentFailed as PaymentFailed
    from guard402.purchase.errors import PaymentRefused as PaymentRefused
    from guard402.purchase.payment import Payment as Payment
    from guard402.services.agent_answers import AgentCheck as AgentCheck
    from guard402.services.agent_answers import AgentLookup as AgentLookup
    from guard402.services.agent_answers import AgentStatus as AgentStatus
    from guard402.services.answers import ServiceAnswer as ServiceAnswer
    from guard402.services.answers import ServiceError as ServiceError
    from guard402.services.quote_diff import QuoteDiffAnswer as QuoteDiffAnswer
    from guard402.services.readiness import ReadinessAnswer as ReadinessAnswer
    from guard402.services.reconciliation import ReconcileAnswer as ReconcileAnswer
    from guard402.signers.evm import EvmSigner as EvmSigner
    from guard402.signers.solana import SolanaSigner as SolanaSigner
    from guard402.transport.exchange import payment_of as payment_of
    from guard402.transport.for_httpx import AsyncGuardTransport as AsyncGuardTransport
    from guard402.transport.for_httpx import GuardTransport as GuardTransport

_HOMES = {
    "AgentCheck": "services.agent_answers",
    "AgentClient": "api.service_clients",
    "AgentLookup": "services.agent_answers",
    "AgentStatus": "services.agent_answers",
    "Alert": "purchase.decision",
    "AlertSinks": "alerts.settings",
    "Asset": "protocol.assets",
    "AsyncGuardTransport": "transport.for_httpx",
    "Balance": "api.wallet",
    "BudgetUsage": "api.usage",
    "CheckResult": "checks.spot_check",
    "Decision": "purchase.decision",
    "EvmSigner": "signers.evm",
    "Finding": "checks.finding",
    "Guard": "api.guard",
    "GuardError": "protocol.errors",
    "GuardTransport": "transport.for_httpx",
    "HostPolicy": "checks.policy",
    "Payment": "purchase.payment",
    "PaymentFailed": "purchase.errors",
    "PaymentRefused": "purchase.errors",
    "PaymentStatus": "api.status",
    "Policy": "checks.policy",
    "Precheck": "audit.reconcile.precheck",
    "PreflightResult": "checks.preflight",
    "QuoteDiff": "checks.diff",
    "QuoteDiffAnswer": "services.quote_diff",
    "QuoteDiffClient": "api.service_clients",
    "ReadinessAnswer": "services.readiness",
    "ReadinessClient": "api.service_clients",
    "ReconcileAnswer": "services.reconciliation",
    "ReconcileClient": "api.service_clients",
    "Reconciliation": "audit.reconcile.report",
    "Run": "api.run",
    "ScanInterrupted": "api.scan",
    "ScanReport": "checks.scan_report",
    "ScanResult": "checks.scan_report",
    "SecondOpinions": "api.opinion_settings",
    "ServiceAnswer": "services.answers",
    "ServiceError": "services.answers",
    "SolanaSigner": "signers.solana",
    "Verification": "audit.signing",
    "acheck": "api.spot_check",
    "apreflight": "api.preflight",
    "ascan": "api.scan",
    "check": "api.spot_check",
    "diff": "api.diff",
    "payment_of": "transport.exchange",
    "precheck": "api.reconcile",
    "preflight": "api.preflight",
    "reconcile": "api.reconcile",
    "report_keys": "api.report_keys",
    "scan": "api.scan",
    "sign_report": "api.report_keys",
    "verify_report": "api.report_keys",
}

if not TYPE_CHECKING:  # A type checker should still catch a misspelt name.
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'guard402' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"guard402.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
