-- What `watch` last saw of each request. It is apart from the baselines, and approves nothing.
CREATE TABLE watches (
    request TEXT PRIMARY KEY,  -- a digest
    state TEXT NOT NULL  -- JSON; checks/watching.py describes it
);
