-- Runs on SQLite and PostgreSQL. {serial} is each one's self-numbering key.
-- Times are Unix seconds, `micros` are millionths of a dollar, and flags are 0 or 1.

-- One row a purchase; purchase/payment.py describes the columns.
CREATE TABLE payments (
    seq {serial},
    id TEXT NOT NULL UNIQUE,
    created_at DOUBLE PRECISION NOT NULL,
    kind TEXT NOT NULL,
    fee_for TEXT,
    run TEXT,
    task TEXT,
    identity TEXT NOT NULL,
    keyed SMALLINT NOT NULL,
    fingerprint TEXT NOT NULL,
    credentials TEXT NOT NULL,
    method TEXT NOT NULL,
    url TEXT NOT NULL,
    host TEXT NOT NULL,
    network TEXT NOT NULL,
    asset TEXT NOT NULL,
    symbol TEXT NOT NULL,
    decimals SMALLINT NOT NULL,
    testnet SMALLINT NOT NULL,
    payer TEXT NOT NULL,
    nonce TEXT NOT NULL,
    amount TEXT NOT NULL,
    micros BIGINT NOT NULL,
    pay_to TEXT NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL,
    signatures INTEGER NOT NULL,
    signed_terms TEXT NOT NULL,
    offer TEXT NOT NULL,
    version SMALLINT NOT NULL,
    header TEXT NOT NULL,
    valid_until DOUBLE PRECISION NOT NULL,
    memo TEXT,
    state TEXT NOT NULL,
    confirmed SMALLINT NOT NULL,
    delivered SMALLINT NOT NULL,
    tx TEXT,
    http_status INTEGER,
    seller_reason TEXT,
    owner TEXT,
    ended_at DOUBLE PRECISION,
    first_ended_at DOUBLE PRECISION
);
CREATE INDEX payments_open ON payments (identity) WHERE delivered = 0 OR keyed = 1;
CREATE INDEX payments_by_expiry ON payments (expires_at);
CREATE INDEX payments_by_run ON payments (run) WHERE run IS NOT NULL;
CREATE INDEX payments_by_fee ON payments (fee_for) WHERE fee_for IS NOT NULL;

-- Running totals of the payments in `scope` that expire after `edge`. Derived: safe to empty.
CREATE TABLE tallies (
    scope TEXT NOT NULL,
    testnet SMALLINT NOT NULL,
    span INTEGER NOT NULL,
    edge DOUBLE PRECISION NOT NULL,
    micros BIGINT NOT NULL,
    PRIMARY KEY (scope, testnet, span)
);

CREATE TABLE runs (run TEXT PRIMARY KEY, micros BIGINT NOT NULL);
CREATE TABLE freezes (frozen_at DOUBLE PRECISION NOT NULL);

-- In the tables below, `endpoint` and `origin` are digests, since a URL can outgrow an index.
CREATE TABLE baselines (
    endpoint TEXT PRIMARY KEY,
    payees TEXT NOT NULL,
    top_price BIGINT NOT NULL,
    largest_body BIGINT NOT NULL,
    flat SMALLINT NOT NULL,
    by_request SMALLINT NOT NULL,
    last_digest TEXT NOT NULL DEFAULT '',
    last_fingerprint TEXT NOT NULL DEFAULT '',
    last_capture TEXT NOT NULL DEFAULT ''
);

CREATE TABLE prices (
    endpoint TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    number BIGINT NOT NULL,
    micros BIGINT NOT NULL,
    PRIMARY KEY (endpoint, fingerprint)
);
CREATE INDEX prices_by_age ON prices (endpoint, number);

-- `endpoints` counts those of the origin whose first signed-for payee this was.
CREATE TABLE origin_payees (
    origin TEXT NOT NULL,
    payee TEXT NOT NULL,
    endpoints BIGINT NOT NULL,
    PRIMARY KEY (origin, payee)
);

-- One row for each unbroken run of equal terms and equal outcome. `refusal` is '' for none.
CREATE TABLE quotes (
    seq {serial},
    endpoint TEXT NOT NULL,
    method TEXT NOT NULL,
    url TEXT NOT NULL,
    host TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    digest TEXT NOT NULL,
    refusal TEXT NOT NULL,
    first_seen DOUBLE PRECISION NOT NULL,
    last_seen DOUBLE PRECISION NOT NULL,
    sightings BIGINT NOT NULL,
    capture TEXT NOT NULL
);
CREATE INDEX quotes_by_endpoint ON quotes (endpoint, seq);

CREATE TABLE holds (
    seq {serial},
    id TEXT NOT NULL UNIQUE,
    endpoint TEXT NOT NULL,
    terms TEXT NOT NULL UNIQUE,
    created_at DOUBLE PRECISION NOT NULL,
    origin_url TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    body_size BIGINT NOT NULL,
    payee TEXT NOT NULL,
    micros BIGINT NOT NULL,
    decision TEXT NOT NULL,
    approved SMALLINT NOT NULL
);
CREATE INDEX holds_by_endpoint ON holds (endpoint, seq);
