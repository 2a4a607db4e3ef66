-- +goose Up

ALTER TABLE versions
    ADD COLUMN prerelease boolean NOT NULL DEFAULT false,
    -- Its publisher has said that all its files are there.
    ADD COLUMN complete boolean NOT NULL DEFAULT false;

ALTER TABLE files
    -- The principal that uploaded it, while no checksum has confirmed it.
    ADD COLUMN unconfirmed_by text,
    -- The content that it overwrote. It is no reference, so the blob lasts only for gc_grace.
    ADD COLUMN replaced_sha256 bytea,
    -- That principal's checksum did not match.
    ADD COLUMN withdrawn boolean NOT NULL DEFAULT false;
CREATE INDEX files_withdrawn ON files (namespace_id, package_id) WHERE withdrawn;

SET LOCAL enable_seqscan = on;

-- The format 1 is npm.
UPDATE versions v SET prerelease = true
FROM packages p JOIN repositories r ON r.id = p.repository_id
WHERE v.namespace_id = p.namespace_id AND v.package_id = p.id AND r.format = 1 AND v.name ~ '^[^+]*-';

-- A required tag that has fallen to a prerelease goes on to the highest release.
WITH raised AS (
    UPDATE tags t SET version_id = better.id
    FROM versions held,
    LATERAL (SELECT v.id FROM versions v
             WHERE v.namespace_id = held.namespace_id AND v.package_id = held.package_id AND v.deleted_at IS NULL AND NOT v.prerelease
             ORDER BY v.sort_key DESC, v.id DESC LIMIT 1) better
    WHERE t.fallen_from IS NOT NULL AND held.prerelease
      AND held.namespace_id = t.namespace_id AND held.package_id = t.package_id AND held.id = t.version_id
    RETURNING t.namespace_id, t.package_id
)
UPDATE packages p SET revision = p.revision + 1 FROM raised WHERE p.namespace_id = raised.namespace_id AND p.id = raised.package_id;
