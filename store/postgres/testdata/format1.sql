-- A database of format 1. Every later release must open it: never edit this file.
CREATE TABLE toolgate_format (version integer NOT NULL);
INSERT INTO toolgate_format VALUES (1);

CREATE TABLE toolgate_records (
    version bigint NOT NULL,
    key     bytea  PRIMARY KEY,
    value   bytea  NOT NULL
) WITH (fillfactor = 85);

CREATE FUNCTION toolgate_get(keys bytea[]) RETURNS SETOF toolgate_records
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
BEGIN
    RETURN QUERY SELECT * FROM toolgate_records WHERE key = ANY (keys);
END $$;

CREATE FUNCTION toolgate_list(low bytea, high bytea, most bigint) RETURNS SETOF toolgate_records
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_sort = off SET jit = off
SET max_parallel_workers_per_gather = 0
AS $$
BEGIN
    RETURN QUERY SELECT * FROM toolgate_records WHERE key >= low AND key < high ORDER BY key LIMIT most;
END $$;

CREATE FUNCTION toolgate_commit(
    locks integer[], check_keys bytea[], check_versions bigint[],
    delete_keys bytea[], put_keys bytea[], put_values bytea[], put_version bigint
) RETURNS boolean
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
AS $$
DECLARE
    space integer := 'toolgate_records'::regclass::oid::integer;
    wanted integer;
    ignored text;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RETURN NULL;
    END IF;

    FOREACH wanted IN ARRAY locks LOOP
        ignored := CASE wanted & 1
            WHEN 1 THEN pg_advisory_xact_lock_shared(space, wanted >> 1)
            ELSE pg_advisory_xact_lock(space, wanted >> 1)
        END;
    END LOOP;

    IF check_keys IS NOT NULL THEN
        PERFORM FROM (SELECT unnest(check_keys) AS key, unnest(check_versions) AS version) AS c
        WHERE c.version <> coalesce((SELECT r.version FROM toolgate_records AS r WHERE r.key = c.key), 0);
        IF FOUND THEN
            RETURN false;
        END IF;
    END IF;

    IF delete_keys IS NOT NULL THEN
        DELETE FROM toolgate_records WHERE key = ANY (delete_keys);
    END IF;
    IF put_keys IS NOT NULL THEN
        INSERT INTO toolgate_records (version, key, value) SELECT put_version, unnest(put_keys), unnest(put_values)
        ON CONFLICT (key) DO UPDATE SET version = excluded.version, value = excluded.value;
    END IF;

    IF current_setting('synchronous_commit') IN ('off', 'local') THEN
        ignored := set_config('synchronous_commit', 'on', true);
    END IF;
    RETURN true;
END $$;

INSERT INTO toolgate_records (key, version, value) VALUES
    ('\x6100ff', 9223372036854775807, '\x00fffe'),
    ('empty', 1, ''),
    ('greeting', 42, 'hello');
