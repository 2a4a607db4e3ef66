-- +goose Up

-- Release 0.1 would give a scoped token all its principal's rights, and miscount metadata.
UPDATE instance SET oldest_release_schema = greatest(oldest_release_schema, 12);

CREATE TYPE change_topic AS ENUM ('access', 'repositories', 'blobs', 'blocks', 'package', 'pruned');

-- What each recent transaction changed of the things that replicas cache. A replica
-- finds the rows that are new to it by comparing snapshots: an id would be handed out
-- before its commit, so a range of ids would skip rows.
CREATE TABLE changes (
    xid xid8 NOT NULL DEFAULT pg_current_xact_id(),
    topic change_topic NOT NULL,
    -- For `package`. For `blocks`, `package` is the shard's number.
    repository_id uuid,
    package text,
    -- For `pruned`: the rows of earlier transactions are gone.
    pruned_below xid8
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = false);
CREATE INDEX changes_xid ON changes (xid);

-- +goose StatementBegin
CREATE FUNCTION record_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO changes (topic) VALUES (TG_ARGV[0]::change_topic);
    RETURN NULL;
END
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION record_package_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO changes (topic, repository_id, package) VALUES ('package', OLD.repository_id, OLD.name);
    RETURN NULL;
END
$$;
-- +goose StatementEnd

-- Absence is never cached, so a new row needs a record only if it is part of something else.
CREATE TRIGGER changed AFTER UPDATE OF revision OR DELETE ON packages
FOR EACH ROW EXECUTE FUNCTION record_package_change();
CREATE TRIGGER changed AFTER UPDATE OF damaged_at ON blobs
FOR EACH ROW WHEN (OLD.damaged_at IS DISTINCT FROM NEW.damaged_at) EXECUTE FUNCTION record_change('blobs');
CREATE TRIGGER changed AFTER UPDATE OR DELETE ON namespaces
FOR EACH ROW EXECUTE FUNCTION record_change('repositories');
CREATE TRIGGER changed AFTER UPDATE OR DELETE ON repositories
FOR EACH ROW EXECUTE FUNCTION record_change('repositories');
CREATE TRIGGER changed AFTER UPDATE OF disabled_at OR DELETE ON principals
FOR EACH ROW EXECUTE FUNCTION record_change('access');
CREATE TRIGGER changed AFTER UPDATE OF revoked_at, expires_at OR DELETE ON tokens
FOR EACH ROW EXECUTE FUNCTION record_change('access');
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON grants
FOR EACH ROW EXECUTE FUNCTION record_change('access');
