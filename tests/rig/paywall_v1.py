"""A v1 paywall. The official SDK still settles v1 payments, but no longer sells with them."""

import base64

from fastapi.responses import JSONResponse
from x402.schemas.v1 import PaymentPayloadV1, PaymentRequirementsV1

from tests.rig.chain import decode_header
from tests.rig.facilitator import wire


def v1_paywall(routes, facilitator, network):
    """The v1 twin of the SDK's `payment_middleware`, for routes with literal paths."""

    async def paywall(request, call_next):
        route = routes.get(f"{request.method} {request.url.path}")
        if route is None:
            return await call_next(request)
        terms = v1_terms(route.accepts, network, str(request.url))
        if "x-payment" not in request.headers:
            return challenge(terms, "X-PAYMENT header is required")
        payment = PaymentPayloadV1.model_validate(decode_header(request.headers["x-payment"]))
        verdict = await facilitator.verify(payment, terms)
        if not verdict.is_valid:
            return challenge(terms, verdict.invalid_reason)
        response = await call_next(request)
        if response.status_code >= 400:
            return response
        receipt = await facilitator.settle(payment, terms)
        if not receipt.success:
            return challenge(terms, receipt.error_reason)
        text = receipt.model_dump_json(by_alias=True, exclude_none=True)
        response.headers["x-payment-response"] = base64.b64encode(text.encode()).decode()
        return response

    return paywall


def v1_terms(option, network, url):
    return PaymentRequirementsV1(
        scheme=option.scheme,
        network=network,
        max_amount_required=option.price.amount,
        resource=url,
        description="",
        mime_type="application/json",
        pay_to=option.pay_to,
        max_timeout_seconds=option.max_timeout_seconds,
        asset=option.price.asset,
        extra=option.price.extra,
    )


def challenge(terms, error):
    return JSONResponse({"x402Version": 1, "error": error, "accepts": [wire(terms)]}, 402)
