-- One row for each unpaid probe, with or without an answer. It holds no query and no body.
CREATE TABLE observations (
    seq {serial},
    endpoint TEXT NOT NULL,
    request TEXT NOT NULL,  -- a digest of the method, the normal URL and the body
    method TEXT NOT NULL,
    url TEXT NOT NULL,
    host TEXT NOT NULL,
    observed_at DOUBLE PRECISION NOT NULL,
    status INTEGER,  -- null when no answer came
    verdict TEXT NOT NULL,  -- pay, skip or recheck, whatever the caller expected
    code TEXT NOT NULL,
    quality TEXT NOT NULL,
    terms TEXT NOT NULL  -- JSON [[network, asset, payee, amount], ...], our choice first
);
CREATE INDEX observations_by_endpoint ON observations (endpoint, seq);
CREATE INDEX observations_by_host ON observations (host, seq);
