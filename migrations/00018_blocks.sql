-- +goose Up

ALTER TABLE blocks DROP CONSTRAINT blocks_pkey;
ALTER TABLE blocks
    ADD COLUMN id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- Both are null for the instance, and repository_id for a namespace.
    ALTER COLUMN repository_id DROP NOT NULL,
    ADD COLUMN namespace_id uuid REFERENCES namespaces ON DELETE CASCADE,
    ADD COLUMN format integer,
    -- Replicas load blocks a shard at a time. Shard 0 is read for every package, so it has
    -- the patterns. The others each have the names of one hash.
    ADD COLUMN shard integer NOT NULL DEFAULT 0,
    -- A removed block keeps its row, so that a package's revisions never repeat.
    ADD COLUMN removed boolean NOT NULL DEFAULT false,
    ADD COLUMN revision bigint NOT NULL DEFAULT 1;
UPDATE blocks b SET namespace_id = r.namespace_id, format = r.format FROM repositories r WHERE r.id = b.repository_id;
ALTER TABLE blocks ALTER COLUMN format SET NOT NULL;
CREATE UNIQUE INDEX blocks_identity ON blocks (package, versions, format, namespace_id, repository_id) NULLS NOT DISTINCT;
CREATE INDEX blocks_shard ON blocks (shard);
CREATE INDEX blocks_repository ON blocks (repository_id);

-- +goose StatementBegin
CREATE FUNCTION record_block_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO changes (topic, package) VALUES ('blocks', coalesce(NEW.shard, OLD.shard)::text);
    RETURN NULL;
END
$$;
-- +goose StatementEnd

CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON blocks
FOR EACH ROW EXECUTE FUNCTION record_block_change();

CREATE VIEW scoped_blocks AS
SELECT b.id, b.namespace_id, b.repository_id, b.format, b.package, b.versions, b.reason, b.shard, b.removed, b.revision,
       (coalesce(n.name, '*') || coalesce('/' || r.name, ''))::text AS scope,
       (r.deleted_at IS NOT NULL)::boolean AS in_trash
FROM blocks b
LEFT JOIN namespaces n ON n.id = b.namespace_id
LEFT JOIN repositories r ON r.id = b.repository_id;

-- What a blocked tag named, where versions are digests. A purge writes it, so that the
-- block still covers the version once the tag, the version or the package is gone.
-- It repeats what replicas could read from the tag, so it needs no row in changes.
CREATE TABLE blocked_digests (
    repository_id uuid NOT NULL REFERENCES repositories ON DELETE CASCADE,
    package text COLLATE "C" NOT NULL,
    version text COLLATE "C" NOT NULL,
    block_id bigint NOT NULL REFERENCES blocks ON DELETE CASCADE,
    tag text COLLATE "C" NOT NULL,
    alias text COLLATE "C" NOT NULL,
    children text[] NOT NULL,
    PRIMARY KEY (repository_id, package, version, block_id)
);
CREATE INDEX blocked_digests_block ON blocked_digests (block_id);
