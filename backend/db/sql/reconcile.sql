-- name: NamespacesToReconcile :many
SELECT n.id FROM namespaces n LEFT JOIN reconciliations c ON c.namespace_id = n.id
WHERE n.deleted_at IS NULL
  AND (coalesce(c.last_at, n.created_at) < @stale_before::timestamptz
       OR n.id IN (SELECT m.namespace_id FROM scopes_missing_statistics m))
ORDER BY coalesce(c.last_at, n.created_at);

-- name: CreateMissingStatistics :exec
INSERT INTO usage_statistics (namespace_id, scope_id)
SELECT m.namespace_id, m.scope_id FROM scopes_missing_statistics m WHERE m.namespace_id = @namespace_id
ON CONFLICT DO NOTHING;

-- CorrectDrift sees the catalog, the statistics and the journal in one snapshot.
-- name: CorrectDrift :many
WITH recomputed AS MATERIALIZED (
    SELECT r.* FROM usage_recomputed r WHERE r.namespace_id = @namespace_id
)
INSERT INTO usage_journal (namespace_id, scope_id, versions, bytes, metadata_bytes, at)
SELECT r.namespace_id, r.scope_id, r.versions - c.versions, r.bytes - c.bytes, r.metadata_bytes - c.metadata_bytes, @now
FROM recomputed r JOIN usage_counted c ON c.namespace_id = @namespace_id AND c.scope_id = r.scope_id
WHERE (r.versions, r.bytes, r.metadata_bytes) <> (c.versions, c.bytes, c.metadata_bytes)
RETURNING scope_id, versions, bytes, metadata_bytes;

-- name: StampReconciliation :exec
INSERT INTO reconciliations AS c (namespace_id, last_at, drift_versions, drift_bytes)
VALUES (@namespace_id, @now, @drift_versions, @drift_bytes)
ON CONFLICT (namespace_id)
DO UPDATE SET last_at = excluded.last_at, drift_versions = c.drift_versions + excluded.drift_versions,
              drift_bytes = c.drift_bytes + excluded.drift_bytes;

-- name: LastReconciled :one
SELECT last_at FROM reconciliations WHERE namespace_id = @namespace_id;
