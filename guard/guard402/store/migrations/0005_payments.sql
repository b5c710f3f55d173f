-- Each payment says which scheme signed it and which dialect wrote it. The defaults are the
-- commonest, and stand only for the rows that are already here.
ALTER TABLE payments ADD COLUMN scheme TEXT NOT NULL DEFAULT 'exact-eip3009';
ALTER TABLE payments ADD COLUMN dialect TEXT NOT NULL DEFAULT 'x402-v2-http';
UPDATE payments SET scheme = 'exact-solana' WHERE network LIKE 'solana:%';
UPDATE payments SET dialect = CASE
    WHEN url NOT LIKE 'mcp://%' THEN 'x402-v1-http'
    WHEN version = 1 THEN 'x402-v1-mcp'
    ELSE 'x402-v2-mcp'
END WHERE version = 1 OR url LIKE 'mcp://%';

-- Release 0.1.0 checks the format only when it connects. It reads `freezes` before each decision
-- and `payments.version` before each send, so with these gone a running one cannot pay.
ALTER TABLE freezes RENAME TO payment_freezes;

-- SQLite before 3.35 cannot drop a column, so this one gets a new job: it says under which format
-- a row's digests were made. Rows from format 4 keep their 1 or 2, since any value under 5 will do.
ALTER TABLE payments RENAME COLUMN version TO store_format;

-- purchase/payment.py describes these.
ALTER TABLE payments ADD COLUMN corroborated SMALLINT NOT NULL DEFAULT 0;
ALTER TABLE payments ADD COLUMN failed SMALLINT NOT NULL DEFAULT 0;
ALTER TABLE payments ADD COLUMN pending SMALLINT NOT NULL DEFAULT 0;
ALTER TABLE payments ADD COLUMN accepted_at DOUBLE PRECISION;
ALTER TABLE payments ADD COLUMN closed_at DOUBLE PRECISION;
ALTER TABLE payments ADD COLUMN misdated_at DOUBLE PRECISION;
CREATE INDEX payments_failed ON payments (host, expires_at) WHERE failed = 1 AND delivered = 0;
CREATE INDEX payments_misdated ON payments (misdated_at) WHERE misdated_at IS NOT NULL;

-- Each change to a payment counts this up, so that a writer can tell that the row is as it read it.
ALTER TABLE payments ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
CREATE INDEX payments_exposed ON payments (delivered, expires_at) WHERE state = 'exposed';

-- Tallies are derived, and are rebuilt as they are needed.
DELETE FROM tallies;
ALTER TABLE tallies ADD COLUMN at_risk BIGINT NOT NULL DEFAULT 0;

-- What an approval needs to move the baseline. It is '' in holds from format 4.
ALTER TABLE holds ADD COLUMN subject TEXT NOT NULL DEFAULT '';

-- `limits` is JSON, as policy/agents.py has them. `token_hash` is the SHA-256 of its token, in hex.
CREATE TABLE agents (
    name TEXT PRIMARY KEY,
    limits TEXT NOT NULL DEFAULT '{}',
    frozen SMALLINT NOT NULL DEFAULT 0,
    token_hash TEXT UNIQUE,
    revision INTEGER NOT NULL DEFAULT 0
);
-- In every table, the `run` of an agent's own run is the agent, a line feed and the run's id.
ALTER TABLE payments ADD COLUMN agent TEXT;
CREATE INDEX payments_by_agent ON payments (agent, expires_at) WHERE agent IS NOT NULL;
CREATE INDEX payments_listed_by_agent ON payments (agent, seq) WHERE agent IS NOT NULL;
-- Says who has paid an origin, before a sign-in. The first expression is the URL up to its path.
CREATE INDEX payments_by_origin ON payments (
    (substr(url, 1, length(url) - length(ltrim(substr(url, 9), host || '[]:0123456789')))),
    payer,
    (COALESCE(agent, ''))
);

-- purchase/ledger.py describes these. An approval from format 4 has no `answered_at`, so it stands
-- until it is used, as it did when it was given.
ALTER TABLE holds ADD COLUMN request TEXT NOT NULL DEFAULT '';
ALTER TABLE holds ADD COLUMN agent TEXT NOT NULL DEFAULT '';
ALTER TABLE holds ADD COLUMN account TEXT NOT NULL DEFAULT '';
ALTER TABLE holds ADD COLUMN met_at DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE holds ADD COLUMN times_met BIGINT NOT NULL DEFAULT 1;
ALTER TABLE holds ADD COLUMN denied SMALLINT NOT NULL DEFAULT 0;
ALTER TABLE holds ADD COLUMN answered_at DOUBLE PRECISION;
UPDATE holds SET request = fingerprint, met_at = created_at;
CREATE INDEX holds_by_request ON holds (request);
CREATE INDEX holds_by_answer ON holds (answered_at) WHERE answered_at IS NOT NULL;

-- policy/drift/baseline.py describes most of these. The defaults stand for rows from format 4, which
-- name no origin, and lend their prices to any model that has none of its own.
ALTER TABLE baselines ADD COLUMN origin TEXT NOT NULL DEFAULT '';
ALTER TABLE baselines ADD COLUMN testnets_only SMALLINT;
ALTER TABLE baselines ADD COLUMN replaced TEXT NOT NULL DEFAULT '[]';
ALTER TABLE baselines ADD COLUMN lends_prices SMALLINT NOT NULL DEFAULT 1;
ALTER TABLE prices ADD COLUMN model TEXT;

-- An endpoint's prices for the requests that name one model. `model` is a digest.
CREATE TABLE model_prices (
    endpoint TEXT NOT NULL,
    model TEXT NOT NULL,
    top_price BIGINT NOT NULL,
    largest_body BIGINT NOT NULL,
    flat SMALLINT NOT NULL,
    by_request SMALLINT NOT NULL,
    PRIMARY KEY (endpoint, model)
);

-- policy/drift/families.py describes the columns. The first three are digests.
CREATE TABLE families (
    family TEXT NOT NULL,
    variant TEXT NOT NULL,
    origin TEXT NOT NULL,
    top_price BIGINT NOT NULL,
    lacking SMALLINT NOT NULL,
    largest_body BIGINT NOT NULL,
    by_request SMALLINT NOT NULL,
    approved TEXT NOT NULL,
    PRIMARY KEY (family, variant)
);

CREATE INDEX quotes_by_host ON quotes (host, seq);

-- One payable probe a day of each request, for 30 days. A watch fills `observations` in hours.
CREATE TABLE daily_probes (
    fingerprint TEXT NOT NULL,
    endpoint TEXT NOT NULL,
    observed_at DOUBLE PRECISION NOT NULL,
    terms TEXT NOT NULL,  -- as in `observations`
    PRIMARY KEY (fingerprint, observed_at)
);
CREATE INDEX daily_probes_by_age ON daily_probes (observed_at);

-- purchase/ledger.py describes these. `key` is a network, a token and a payer.
CREATE TABLE allowances (
    key TEXT PRIMARY KEY,
    signed BIGINT NOT NULL,
    permits BIGINT NOT NULL DEFAULT 0,
    permit_nonce TEXT,
    permit_until DOUBLE PRECISION,
    permit_for TEXT
);
ALTER TABLE payments ADD COLUMN allowance TEXT;
ALTER TABLE payments ADD COLUMN metered SMALLINT NOT NULL DEFAULT 0;
CREATE INDEX payments_drawing ON payments (allowance, expires_at)
    WHERE allowance IS NOT NULL AND confirmed = 0;
CREATE INDEX payments_open_ceilings ON payments (testnet, expires_at)
    WHERE metered = 1 AND corroborated = 0;

-- For reports. Only they ask for `lower(host)`, so a budget's query cannot stray onto that index.
CREATE INDEX payments_by_time ON payments (created_at, seq);
CREATE INDEX payments_listed_by_host ON payments ((lower(host)), seq);
CREATE INDEX payments_on_testnets ON payments (expires_at) WHERE testnet <> 0;
CREATE INDEX payments_undelivered ON payments (seq)
    WHERE delivered = 0 AND pending = 0 AND state <> 'lapsed';

-- What each payment adds to a report. store/spend_totals.py works out the same for a new row.
-- PostgreSQL's CAST rounds and SQLite's cuts, so `second` is brought down where it went up.
CREATE VIEW counted_payments AS SELECT
    seq, created_at, testnet, host, agent, run, task,
    CAST(created_at AS BIGINT)
        - CASE WHEN CAST(created_at AS BIGINT) > created_at THEN 1 ELSE 0 END AS second,
    1 AS payments,
    micros AS spent,
    CASE WHEN state = 'exposed' OR (metered = 1 AND corroborated = 0) THEN micros ELSE 0 END
        AS at_risk,
    CASE WHEN metered = 1 AND corroborated = 0 THEN micros ELSE 0 END AS open_ceilings,
    CASE WHEN delivered = 0 AND pending = 0 THEN micros ELSE 0 END AS undelivered,
    CASE WHEN kind = 'fee' THEN micros ELSE 0 END AS fees
FROM payments WHERE state <> 'lapsed';

-- Each payment, once for each row of `spend_totals` that it counts in.
CREATE VIEW spend_lines AS SELECT * FROM (
    SELECT seq, label, width, second / width * width AS start, testnet,
        CASE label WHEN 'all' THEN '' WHEN 'host' THEN host WHEN 'agent' THEN agent
            WHEN 'run' THEN run ELSE task END AS name,
        payments, spent, at_risk, open_ceilings, undelivered, fees
    FROM counted_payments
    CROSS JOIN (SELECT 900 AS width UNION ALL SELECT 86400) AS widths
    CROSS JOIN (
        SELECT 'all' AS label UNION ALL SELECT 'host' UNION ALL SELECT 'agent'
        UNION ALL SELECT 'run' UNION ALL SELECT 'task'
    ) AS labels
) AS lines WHERE name IS NOT NULL;

-- The sums of the payments that were made in the `width` seconds from `start`, and whose `label`
-- is `name`. Every change to a payment adjusts them in the same commit.
CREATE TABLE spend_totals (
    label TEXT NOT NULL,
    width INTEGER NOT NULL,
    start BIGINT NOT NULL,
    name TEXT NOT NULL,
    testnet SMALLINT NOT NULL,
    payments BIGINT NOT NULL,
    spent BIGINT NOT NULL,
    at_risk BIGINT NOT NULL,
    open_ceilings BIGINT NOT NULL,
    undelivered BIGINT NOT NULL,
    fees BIGINT NOT NULL,
    PRIMARY KEY (label, width, start, name, testnet)
);
INSERT INTO spend_totals SELECT label, width, start, name, testnet,
    SUM(payments), SUM(spent), SUM(at_risk), SUM(open_ceilings), SUM(undelivered), SUM(fees)
FROM spend_lines GROUP BY label, width, start, name, testnet;
CREATE INDEX spend_totals_by_name ON spend_totals (label, width, name, start);

-- The calls that were refused in the quarter of an hour from `start`. store/refusals.py describes
-- `host`, `agent` and `number`.
CREATE TABLE refusals (
    start BIGINT NOT NULL,
    reason TEXT NOT NULL,
    host TEXT NOT NULL,
    agent TEXT NOT NULL,
    number BIGINT NOT NULL,
    first_at DOUBLE PRECISION NOT NULL,
    last_at DOUBLE PRECISION NOT NULL,
    times BIGINT NOT NULL,
    micros BIGINT NOT NULL,
    testnet_micros BIGINT NOT NULL,
    PRIMARY KEY (start, reason, host, agent)
);
CREATE INDEX refusals_by_age ON refusals (reason, number);

-- store/alerts.py describes these. `key` and `sink` are digests, so no webhook's URL is stored.
CREATE TABLE alerts (
    seq {serial},
    id TEXT NOT NULL UNIQUE,
    key TEXT NOT NULL,
    first_at DOUBLE PRECISION NOT NULL,
    last_at DOUBLE PRECISION NOT NULL,
    times BIGINT NOT NULL,
    text TEXT NOT NULL,
    document TEXT NOT NULL
);
CREATE INDEX alerts_by_key ON alerts (key, seq);
CREATE INDEX alerts_by_age ON alerts (first_at);
CREATE TABLE alert_deliveries (
    seq {serial},
    alert TEXT NOT NULL,
    sink TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'waiting',
    tries BIGINT NOT NULL DEFAULT 0,
    tried_at DOUBLE PRECISION,
    problem TEXT NOT NULL DEFAULT '',
    not_before DOUBLE PRECISION NOT NULL DEFAULT 0,
    lease TEXT,
    UNIQUE (alert, sink)
);
CREATE INDEX alert_deliveries_waiting ON alert_deliveries (sink, seq) WHERE state = 'waiting';
