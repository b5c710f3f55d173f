"""An agent-side guard for x402 payments.

The public names are those in `__all__` here and in `guard402.httpx2`, `guard402.mcp` and
`guard402.testing`. Each loads on first use, so that importing guard402 costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from guard402.alerts.settings import AlertSinks as AlertSinks
    from guard402.chain.balances import Balance as Balance
    from guard402.chain.resolver import PaymentStatus as PaymentStatus
    from guard402.clients.exchange import payment_of as payment_of
    from guard402.clients.httpx.for_httpx import AsyncGuardTransport as AsyncGuardTransport
    from guard402.clients.httpx.for_httpx import GuardTransport as GuardTransport
    from guard402.facade.guard import Guard as Guard
    from guard402.facade.reconciliation import precheck as precheck
    from guard402.facade.reconciliation import reconcile as reconcile
    from guard402.facade.run import Run as Run
    from guard402.model.assets import Asset as Asset
    from guard402.model.errors import GuardError as GuardError
    from guard402.model.findings import Finding as Finding
    from guard402.opinions.clients import AgentClient as AgentClient
    from guard402.opinions.clients import QuoteDiffClient as QuoteDiffClient
    from guard402.opinions.clients import ReadinessClient as ReadinessClient
    from guard402.opinions.clients import ReconcileClient as ReconcileClient
    from guard402.opinions.services.agent_answers import AgentCheck as AgentCheck
    from guard402.opinions.services.agent_answers import AgentLookup as AgentLookup
    from guard402.opinions.services.agent_answers import AgentStatus as AgentStatus
    from guard402.opinions.services.answers import ServiceAnswer as ServiceAnswer
    from guard402.opinions.services.answers import ServiceError as ServiceError
    from guard402.opinions.services.quote_diff import QuoteDiffAnswer as QuoteDiffAnswer
    from guard402.opinions.services.readiness import ReadinessAnswer as ReadinessAnswer
    from guard402.opinions.services.reconciliation import ReconcileAnswer as ReconcileAnswer
    from guard402.opinions.settings import SecondOpinions as SecondOpinions
    from guard402.policy.drift.diff import QuoteDiff as QuoteDiff
    from guard402.policy.settings import HostPolicy as HostPolicy
    from guard402.policy.settings import Policy as Policy
    from guard402.purchase.decision import Alert as Alert
    from guard402.purchase.decision import Decision as Decision
    from guard402.purchase.errors import PaymentFailed as PaymentFailed
    from guard402.purchase.errors import PaymentRefused as PaymentRefused
    from guard402.purchase.payment import Payment as Payment
    from guard402.reports.reconcile.precheck import Precheck as Precheck
    from guard402.reports.reconcile.report import Reconciliation as Reconciliation
    from guard402.reports.report_keys import report_keys as report_keys
    from guard402.reports.report_keys import sign_report as sign_report
    from guard402.reports.report_keys import verify_report as verify_report
    from guard402.reports.signing import Verification as Verification
    from guard402.reports.usage import BudgetUsage as BudgetUsage
    from guard402.schemes.evm.wallet import EvmSigner as EvmSigner
    from guard402.schemes.solana.wallet import SolanaSigner as SolanaSigner
    from guard402.sellers.check import CheckResult as CheckResult
    from guard402.sellers.check import acheck as acheck
    from guard402.sellers.check import check as check
    from guard402.sellers.diff import diff as diff
    from guard402.sellers.preflight import PreflightResult as PreflightResult
    from guard402.sellers.preflight import apreflight as apreflight
    from guard402.sellers.preflight import preflight as preflight
    from guard402.sellers.scan import ScanInterrupted as ScanInterrupted
    from guard402.sellers.scan import ScanReport as ScanReport
    from guard402.sellers.scan import ScanResult as ScanResult
    from guard402.sellers.scan import ascan as ascan
    from guard402.sellers.scan import scan as scan

_HOMES = {
    "AgentCheck": "opinions.services.agent_answers",
    "AgentClient": "opinions.clients",
    "AgentLookup": "opinions.services.agent_answers",
    "AgentStatus": "opinions.services.agent_answers",
    "Alert": "purchase.decision",
    "AlertSinks": "alerts.settings",
    "Asset": "model.assets",
    "AsyncGuardTransport": "clients.httpx.for_httpx",
    "Balance": "chain.balances",
    "BudgetUsage": "reports.usage",
    "CheckResult": "sellers.check",
    "Decision": "purchase.decision",
    "EvmSigner": "schemes.evm.wallet",
    "Finding": "model.findings",
    "Guard": "facade.guard",
    "GuardError": "model.errors",
    "GuardTransport": "clients.httpx.for_httpx",
    "HostPolicy": "policy.settings",
    "Payment": "purchase.payment",
    "PaymentFailed": "purchase.errors",
    "PaymentRefused": "purchase.errors",
    "PaymentStatus": "chain.resolver",
    "Policy": "policy.settings",
    "Precheck": "reports.reconcile.precheck",
    "PreflightResult": "sellers.preflight",
    "QuoteDiff": "policy.drift.diff",
    "QuoteDiffAnswer": "opinions.services.quote_diff",
    "QuoteDiffClient": "opinions.clients",
    "ReadinessAnswer": "opinions.services.readiness",
    "ReadinessClient": "opinions.clients",
    "ReconcileAnswer": "opinions.services.reconciliation",
    "ReconcileClient": "opinions.clients",
    "Reconciliation": "reports.reconcile.report",
    "Run": "facade.run",
    "ScanInterrupted": "sellers.scan",
    "ScanReport": "sellers.scan",
    "ScanResult": "sellers.scan",
    "SecondOpinions": "opinions.settings",
    "ServiceAnswer": "opinions.services.answers",
    "ServiceError": "opinions.services.answers",
    "SolanaSigner": "schemes.solana.wallet",
    "Verification": "reports.signing",
    "acheck": "sellers.check",
    "apreflight": "sellers.preflight",
    "ascan": "sellers.scan",
    "check": "sellers.check",
    "diff": "sellers.diff",
    "payment_of": "clients.exchange",
    "precheck": "facade.reconciliation",
    "preflight": "sellers.preflight",
    "reconcile": "facade.reconciliation",
    "report_keys": "reports.report_keys",
    "scan": "sellers.scan",
    "sign_report": "reports.report_keys",
    "verify_report": "reports.report_keys",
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
