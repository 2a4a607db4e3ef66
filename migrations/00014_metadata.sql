-- +goose Up

ALTER TABLE usage_statistics ADD COLUMN metadata_bytes bigint NOT NULL DEFAULT 0;
ALTER TABLE usage_journal ADD COLUMN metadata_bytes bigint NOT NULL DEFAULT 0;

-- What a version adds to its package's index, and the sum for a package with its trash.
-- Versions from before the limit count nothing.
ALTER TABLE versions ADD COLUMN index_bytes bigint NOT NULL DEFAULT 0;
ALTER TABLE packages ADD COLUMN index_bytes bigint NOT NULL DEFAULT 0;

CREATE FUNCTION version_bytes(v versions) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT octet_length(v.metadata)::bigint + octet_length(v.description) + octet_length(v.deprecation)
           + octet_length(array_to_string(v.keywords, ''))
$$;

-- The definition of metadata_bytes, in parts.
CREATE VIEW metadata_parts AS
SELECT p.namespace_id, p.repository_id, (octet_length(p.properties::text) - 2)::bigint AS bytes FROM packages p WHERE p.properties <> '{}'
UNION ALL
SELECT p.namespace_id, p.repository_id, version_bytes(v) FROM packages p
JOIN versions v ON v.namespace_id = p.namespace_id AND v.package_id = p.id
UNION ALL
SELECT f.namespace_id, f.repository_id, octet_length(f.metadata) FROM files f WHERE f.version_id IS NOT NULL AND f.metadata <> '';

CREATE OR REPLACE VIEW usage_counted AS
SELECT namespace_id, scope_id, sum(versions)::bigint AS versions, sum(bytes)::bigint AS bytes,
       sum(downloads)::bigint AS downloads, sum(egress_bytes)::bigint AS egress_bytes, sum(metadata_bytes)::bigint AS metadata_bytes
FROM (SELECT s.namespace_id, s.scope_id, s.versions, s.bytes, s.downloads, s.egress_bytes, s.metadata_bytes FROM usage_statistics s
      UNION ALL
      SELECT j.namespace_id, j.scope_id, j.versions, j.bytes, j.downloads, j.egress_bytes, j.metadata_bytes FROM usage_journal j) parts
GROUP BY namespace_id, scope_id;

CREATE OR REPLACE VIEW usage_recomputed AS
SELECT r.namespace_id, r.id AS scope_id,
       (CASE WHEN r.deleted_at IS NULL THEN coalesce(live.versions, 0) ELSE 0 END)::bigint AS versions,
       coalesce(held.bytes, 0)::bigint AS bytes, coalesce(described.bytes, 0)::bigint AS metadata_bytes
FROM repositories r
LEFT JOIN (SELECT p.namespace_id, p.repository_id, count(*) AS versions FROM packages p
           JOIN versions v ON v.namespace_id = p.namespace_id AND v.package_id = p.id
           WHERE p.deleted_at IS NULL AND v.deleted_at IS NULL GROUP BY 1, 2) live
       ON live.namespace_id = r.namespace_id AND live.repository_id = r.id
LEFT JOIN (SELECT f.namespace_id, f.repository_id, sum(b.size) AS bytes
           FROM (SELECT DISTINCT namespace_id, sha256, repository_id FROM files) f
           JOIN blobs b ON b.namespace_id = f.namespace_id AND b.sha256 = f.sha256 GROUP BY 1, 2) held
       ON held.namespace_id = r.namespace_id AND held.repository_id = r.id
LEFT JOIN (SELECT m.namespace_id, m.repository_id, sum(m.bytes) AS bytes FROM metadata_parts m GROUP BY 1, 2) described
       ON described.namespace_id = r.namespace_id AND described.repository_id = r.id
WHERE r.purged_at IS NULL
UNION ALL
SELECT n.id, n.id,
       (SELECT count(*) FROM versions v WHERE v.namespace_id = n.id)::bigint,
       (SELECT coalesce(sum(b.size), 0) FROM blobs b
        WHERE b.namespace_id = n.id
          AND EXISTS (SELECT FROM files f WHERE f.namespace_id = n.id AND f.sha256 = b.sha256))::bigint,
       (SELECT coalesce(sum(m.bytes), 0) FROM metadata_parts m WHERE m.namespace_id = n.id)::bigint
FROM namespaces n WHERE n.deleted_at IS NULL;

SET LOCAL enable_seqscan = on;

UPDATE usage_statistics s SET metadata_bytes = total.bytes
FROM (SELECT m.namespace_id, coalesce(m.repository_id, m.namespace_id) AS scope_id, sum(m.bytes) AS bytes FROM metadata_parts m
      GROUP BY GROUPING SETS ((m.namespace_id, m.repository_id), (m.namespace_id))) total
WHERE s.namespace_id = total.namespace_id AND s.scope_id = total.scope_id;
