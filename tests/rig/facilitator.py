"""The official facilitator behind its HTTP API, which the SDK does not ship."""

from fastapi import FastAPI
from x402.schemas.helpers import parse_payment_payload, parse_payment_requirements

from tests.rig.serving import serve


def wire(model):
    return model.model_dump(by_alias=True, exclude_none=True)


def payment_and_terms(body):
    return (
        parse_payment_payload(body["paymentPayload"]),
        parse_payment_requirements(body["x402Version"], body["paymentRequirements"]),
    )


def serve_facilitator(chain):
    """A context manager that gives the URL of a v1 and v2 facilitator for `chain`."""
    facilitator = chain.official_facilitator()
    app = FastAPI()

    @app.get("/supported")
    def supported():
        return wire(facilitator.get_supported())

    @app.post("/verify")
    def verify(body: dict):
        return wire(facilitator.verify(*payment_and_terms(body)))

    @app.post("/settle")
    def settle(body: dict):
        return wire(facilitator.settle(*payment_and_terms(body)))

    return serve(app)
