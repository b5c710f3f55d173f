-- Costs of a run that were not x402 payments. `step` is a step of a run record, in JSON.
CREATE TABLE steps (
    seq {serial},
    run TEXT NOT NULL,
    id TEXT NOT NULL,
    step TEXT NOT NULL,
    UNIQUE (run, id)
);
