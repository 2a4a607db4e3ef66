-- +goose Up

ALTER TABLE files
    -- Zero while the row has its name. A file that went to the trash by itself has its
    -- own id here, so that another can take the name.
    ADD COLUMN trash_id bigint NOT NULL DEFAULT 0,
    -- Its build was restored, so retention keeps it.
    ADD COLUMN pinned boolean NOT NULL DEFAULT false,
    DROP CONSTRAINT files_namespace_id_package_id_version_id_name_key,
    ADD CONSTRAINT files_name UNIQUE NULLS NOT DISTINCT (namespace_id, package_id, version_id, name, trash_id);

CREATE OR REPLACE VIEW file_details AS
SELECT f.namespace_id, f.repository_id, f.package_id, f.id, f.version_id, f.name, f.sha256,
       f.media_type, f.build_group, f.metadata, f.counts_as_download, f.outlives_version, f.created_at,
       b.size, b.sha512, b.sha1, b.md5, b.object, b.damaged_at, f.modified_at, f.checked_at, f.pinned
FROM files f
JOIN blobs b ON b.namespace_id = f.namespace_id AND b.sha256 = f.sha256
WHERE f.deleted_at IS NULL;

-- Where tags were before they were deleted or moved.
CREATE TABLE trashed_tags (
    namespace_id uuid NOT NULL,
    package_id bigint NOT NULL,
    name text COLLATE "C" NOT NULL,
    version_id bigint NOT NULL,
    by_alias boolean NOT NULL,
    moved boolean NOT NULL,
    -- The package's revision, which orders changes whatever the replicas' clocks say.
    revision bigint NOT NULL,
    deleted_at timestamptz NOT NULL,
    PRIMARY KEY (namespace_id, package_id, version_id, name),
    FOREIGN KEY (namespace_id, package_id, version_id) REFERENCES versions ON DELETE CASCADE
);
CREATE INDEX trashed_tags_age ON trashed_tags (namespace_id, deleted_at, package_id, version_id);
ALTER TABLE trashed_tags ALTER namespace_id SET (n_distinct = 1), ALTER package_id SET (n_distinct = 20);

-- When a backend last ran, and on which copy of the database.
CREATE TABLE uptime (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    seen_at timestamptz,
    database text NOT NULL DEFAULT ''
);
INSERT INTO uptime (seen_at)
SELECT greatest((SELECT a.at FROM audit_events a ORDER BY a.id DESC LIMIT 1), (SELECT max(c.last_at) FROM reconciliations c));

-- Times in which no backend ran, as between a backup and its restore. Nobody could
-- restore anything then, so they do not count towards trash_retention.
CREATE TABLE downtimes (
    began_at timestamptz NOT NULL,
    ended_at timestamptz PRIMARY KEY
);
