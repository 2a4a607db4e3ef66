-- In these, a NULL namespace or repository means any.

-- name: RepositoriesToPurge :many
SELECT sqlc.embed(r), n.name AS namespace FROM repositories r JOIN namespaces n ON n.id = r.namespace_id
WHERE r.deleted_at <= @cutoff::timestamptz AND r.purged_at IS NULL
  AND (sqlc.narg(namespace_id)::uuid IS NULL OR r.namespace_id = sqlc.narg(namespace_id)::uuid)
  AND (sqlc.narg(repository_id)::uuid IS NULL OR r.id = sqlc.narg(repository_id)::uuid)
ORDER BY r.deleted_at LIMIT @max_rows;

-- name: BeginRepositoryPurge :exec
UPDATE repositories SET purging = true WHERE id = @id AND deleted_at <= @cutoff::timestamptz;

-- name: PackagesOfPurgingRepository :many
SELECT p.name FROM packages p JOIN repositories r ON r.id = p.repository_id
WHERE p.namespace_id = @namespace_id AND p.repository_id = @repository_id AND r.purging
ORDER BY p.name LIMIT @max_rows;

-- name: FinishRepositoryPurge :one
WITH finished AS (
    UPDATE repositories r SET purged_at = @now::timestamptz, credential = ''
    WHERE r.id = @id AND r.purging AND r.purged_at IS NULL
      AND NOT EXISTS (SELECT FROM packages p WHERE p.namespace_id = r.namespace_id AND p.repository_id = r.id)
    RETURNING r.id
), no_grants AS (
    DELETE FROM grants g USING finished WHERE g.repository_id = finished.id
), no_token_grants AS (
    DELETE FROM token_grants g USING finished WHERE g.repository_id = finished.id
), no_blocks AS (
    DELETE FROM blocks b USING finished WHERE b.repository_id = finished.id
), no_aliases AS (
    DELETE FROM aliases a USING finished WHERE a.repository_id = finished.id
), no_policy AS (
    DELETE FROM retention_policies k USING finished WHERE k.repository_id = finished.id
)
SELECT finished.id FROM finished;

-- PackagesToPurge must name only packages in which the statements below find something.
-- Each part has its own limit, or every step would read the whole trash.
-- name: PackagesToPurge :many
SELECT sqlc.embed(r), n.name AS namespace, held.name AS package
FROM (SELECT DISTINCT due.repository_id, due.name FROM (
          (SELECT p.repository_id, p.name FROM packages p WHERE p.deleted_at <= @cutoff::timestamptz
             AND (sqlc.narg(namespace_id)::uuid IS NULL OR p.namespace_id = sqlc.narg(namespace_id)::uuid)
             AND (sqlc.narg(repository_id)::uuid IS NULL OR p.repository_id = sqlc.narg(repository_id)::uuid) LIMIT 200)
          UNION ALL
          (SELECT p.repository_id, p.name FROM versions v
           JOIN packages p ON p.namespace_id = v.namespace_id AND p.id = v.package_id
           WHERE v.deleted_at <= @cutoff::timestamptz
             AND (sqlc.narg(namespace_id)::uuid IS NULL OR v.namespace_id = sqlc.narg(namespace_id)::uuid)
             AND (sqlc.narg(repository_id)::uuid IS NULL OR p.repository_id = sqlc.narg(repository_id)::uuid) LIMIT 200)
          UNION ALL
          (SELECT p.repository_id, p.name FROM files f
           JOIN packages p ON p.namespace_id = f.namespace_id AND p.id = f.package_id
           LEFT JOIN versions v ON v.namespace_id = f.namespace_id AND v.package_id = f.package_id AND v.id = f.version_id
           WHERE f.deleted_at <= @cutoff::timestamptz AND v.deleted_at IS NULL
             AND (sqlc.narg(namespace_id)::uuid IS NULL OR f.namespace_id = sqlc.narg(namespace_id)::uuid)
             AND (sqlc.narg(repository_id)::uuid IS NULL OR p.repository_id = sqlc.narg(repository_id)::uuid) LIMIT 200)
          UNION ALL
          (SELECT p.repository_id, p.name FROM files f
           JOIN packages p ON p.namespace_id = f.namespace_id AND p.id = f.package_id
           WHERE f.version_id IS NULL AND f.created_at <= @lease_cutoff::timestamptz AND p.deleted_at IS NULL
             AND (f.checked_at IS NULL OR p.version_count = 0 AND f.created_at <= @document_cutoff::timestamptz)
             AND (sqlc.narg(namespace_id)::uuid IS NULL OR f.namespace_id = sqlc.narg(namespace_id)::uuid)
             AND (sqlc.narg(repository_id)::uuid IS NULL OR p.repository_id = sqlc.narg(repository_id)::uuid) LIMIT 200)) due
      LIMIT @max_rows) held
JOIN repositories r ON r.id = held.repository_id
JOIN namespaces n ON n.id = r.namespace_id;

-- name: VersionsToPurge :many
SELECT v.id, v.name,
       (SELECT count(*) FROM files f WHERE f.namespace_id = v.namespace_id AND f.package_id = v.package_id AND f.version_id = v.id) AS files
FROM versions v
WHERE v.namespace_id = @namespace_id AND v.package_id = @package_id
  AND (@everything::boolean OR v.deleted_at <= @cutoff::timestamptz)
ORDER BY v.id DESC LIMIT @max_rows;

-- name: FilesHeldByVersions :many
SELECT id, sha256 FROM files
WHERE namespace_id = @namespace_id AND package_id = @package_id AND version_id = ANY (@version_ids::bigint[]);

-- LooseFilesToPurge spares a hidden file of a version in the trash, which needs it to be restored.
-- name: LooseFilesToPurge :many
SELECT f.id, f.sha256 FROM files f
LEFT JOIN versions v ON v.namespace_id = f.namespace_id AND v.package_id = f.package_id AND v.id = f.version_id
WHERE f.namespace_id = @namespace_id AND f.package_id = @package_id AND f.deleted_at <= @cutoff::timestamptz AND v.deleted_at IS NULL
UNION
SELECT f.id, f.sha256 FROM files f
WHERE f.namespace_id = @namespace_id AND f.package_id = @package_id AND f.version_id IS NULL
  AND (@everything::boolean
       OR f.created_at <= CASE WHEN f.checked_at IS NULL THEN @lease_cutoff::timestamptz ELSE @document_cutoff::timestamptz END)
LIMIT @max_rows;

-- name: DeleteFiles :one
WITH removed AS (
    DELETE FROM files f WHERE f.namespace_id = @namespace_id AND f.package_id = @package_id AND f.id = ANY (@ids::bigint[])
    RETURNING f.version_id, octet_length(f.metadata) AS metadata_bytes
)
SELECT count(*) AS files, coalesce(sum(metadata_bytes) FILTER (WHERE version_id IS NOT NULL), 0)::bigint AS metadata_bytes FROM removed;

-- name: PurgeVersions :one
WITH removed AS (
    DELETE FROM versions v WHERE v.namespace_id = @namespace_id AND v.package_id = @package_id AND v.id = ANY (@ids::bigint[])
    RETURNING version_bytes(v) AS metadata_bytes, v.index_bytes
), total AS (
    SELECT count(*) AS versions, coalesce(sum(r.metadata_bytes), 0)::bigint AS metadata_bytes,
           coalesce(sum(r.index_bytes), 0)::bigint AS index_bytes FROM removed r
)
UPDATE packages p SET version_count = p.version_count - total.versions, index_bytes = p.index_bytes - total.index_bytes FROM total
WHERE p.namespace_id = @namespace_id AND p.id = @package_id
RETURNING total.versions, total.metadata_bytes;

-- PurgeTags takes no package's lock, since readers cannot see the change. It returns a row for each package.
-- name: PurgeTags :many
WITH removed AS (
    DELETE FROM trashed_tags k WHERE k.ctid = ANY (ARRAY(
        SELECT due.ctid FROM namespaces n, LATERAL (
            SELECT t.ctid FROM trashed_tags t JOIN packages p ON p.namespace_id = t.namespace_id AND p.id = t.package_id
            WHERE t.namespace_id = n.id AND t.deleted_at <= @cutoff::timestamptz
              AND (sqlc.narg(repository_id)::uuid IS NULL OR p.repository_id = sqlc.narg(repository_id)::uuid)
            LIMIT @max_rows FOR UPDATE OF t SKIP LOCKED) due
        WHERE sqlc.narg(namespace_id)::uuid IS NULL OR n.id = sqlc.narg(namespace_id)::uuid
        LIMIT @max_rows))
    RETURNING k.namespace_id, k.package_id, k.moved
)
SELECT n.name AS namespace, p.repository_id, p.name AS package,
       count(*) AS removed_rows, count(*) FILTER (WHERE NOT removed.moved) AS deleted_tags
FROM removed
JOIN packages p ON p.namespace_id = removed.namespace_id AND p.id = removed.package_id
JOIN namespaces n ON n.id = p.namespace_id
GROUP BY n.name, p.repository_id, p.name;

-- name: BeginPackagePurge :exec
UPDATE packages SET purging = true WHERE namespace_id = @namespace_id AND id = @id;

-- PurgeEmptyPackage keeps one that has only properties, unless it was deleted.
-- name: PurgeEmptyPackage :one
DELETE FROM packages p
WHERE p.namespace_id = @namespace_id AND p.id = @id AND p.version_count = 0
  AND (@everything::boolean OR p.deleted_at IS NULL AND p.properties = '{}')
  AND NOT EXISTS (SELECT FROM files f WHERE f.namespace_id = p.namespace_id AND f.package_id = p.id)
RETURNING p.id;
