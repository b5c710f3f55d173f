-- Made anew with each migration. They run in the schema guard402.

CREATE OR REPLACE FUNCTION lease_is_alive(lease TEXT) RETURNS BOOLEAN LANGUAGE sql AS $$
    SELECT NOT pg_try_advisory_xact_lock_shared(('x' || lpad(lease, 16, '0'))::BIT(64)::BIGINT)
$$;

-- Makes one transaction's changes under the ledger's lock. They all come in one message, so the lock
-- is never held while the server waits for a client. It reports a failure and does not raise it,
-- since the server would log the statement, and with it a signed payment.
CREATE OR REPLACE FUNCTION apply_changes(
    ledger_lock BIGINT, known_format INTEGER, statements TEXT[], must_match BOOLEAN[]
) RETURNS TEXT LANGUAGE plpgsql AS $$
DECLARE
    matched BIGINT;
BEGIN
    PERFORM pg_advisory_xact_lock(ledger_lock);
    IF (SELECT version FROM format) <> known_format THEN
        RETURN 'newer format';
    END IF;
    FOR n IN 1 .. cardinality(statements) LOOP
        EXECUTE statements[n];
        GET DIAGNOSTICS matched = ROW_COUNT;
        IF must_match[n] AND matched = 0 THEN
            RAISE no_data_found;
        END IF;
    END LOOP;
    RETURN 'done';
EXCEPTION
    WHEN no_data_found THEN RETURN 'stale';
    WHEN OTHERS THEN RETURN SQLERRM;
END
$$;
