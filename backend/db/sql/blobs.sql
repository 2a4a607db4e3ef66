-- UpsertBlob tells a new row by xmax: a conflict leaves its lock there.
-- name: UpsertBlob :one
INSERT INTO blobs AS b (namespace_id, sha256, size, sha512, sha1, md5, object, content, created_at)
VALUES (@namespace_id, @sha256, @size, @sha512, @sha1, @md5, @object, @content, @now)
ON CONFLICT (namespace_id, sha256)
DO UPDATE SET sha512 = coalesce(b.sha512, excluded.sha512), sha1 = coalesce(b.sha1, excluded.sha1),
              md5 = coalesce(b.md5, excluded.md5)
RETURNING object, unreferenced_at, damaged_at, (xmax::text = '0')::boolean AS created;

-- name: ReplaceBlobObject :exec
UPDATE blobs SET object = @object, content = @content, damaged_at = NULL
WHERE namespace_id = @namespace_id AND sha256 = @sha256;

-- A LATERAL subquery makes one index lookup for each element of a list, whatever the statistics
-- say. The SELECT around a list hides its length, for which PostgreSQL would plan every call anew.

-- name: LockBlobs :exec
SELECT FROM (SELECT unnest((SELECT @digests::bytea[])) AS sha256 ORDER BY 1) given,
LATERAL (SELECT FROM blobs b WHERE b.namespace_id = @namespace_id AND b.sha256 = given.sha256 FOR NO KEY UPDATE) locked;

-- name: BlobPresence :many
SELECT b.sha256, b.size,
       EXISTS (SELECT FROM files f WHERE f.namespace_id = @namespace_id AND f.sha256 = b.sha256
                                     AND f.repository_id = @repository_id OFFSET 0) AS in_repository,
       EXISTS (SELECT FROM files f WHERE f.namespace_id = @namespace_id AND f.sha256 = b.sha256 OFFSET 0) AS in_namespace
FROM (SELECT unnest((SELECT @digests::bytea[])) AS sha256) given,
LATERAL (SELECT o.sha256, o.size FROM blobs o WHERE o.namespace_id = @namespace_id AND o.sha256 = given.sha256 LIMIT 1) b;

-- name: MarkReferenced :exec
UPDATE blobs SET unreferenced_at = NULL
WHERE namespace_id = @namespace_id AND sha256 = ANY (@digests::bytea[]);

-- name: MarkUnreferenced :exec
UPDATE blobs SET unreferenced_at = @now::timestamptz
WHERE namespace_id = @namespace_id AND sha256 = ANY (@digests::bytea[]);

-- BlobsHeldByPackage returns those of the given blobs that the package serves by digest.
-- OFFSET 0 keeps the planner from reading all the package's files instead.
-- name: BlobsHeldByPackage :many
SELECT b.sha256, b.sha512, b.size, b.damaged_at
FROM (SELECT unnest(@sha256s::bytea[] || ARRAY(
          SELECT (SELECT s.sha256 FROM blobs s WHERE s.namespace_id = @namespace_id AND s.sha512 = wanted.sha512 LIMIT 1)
          FROM (SELECT unnest((SELECT @sha512s::bytea[])) AS sha512) wanted)) AS sha256) given,
LATERAL (SELECT o.sha256, o.sha512, o.size, o.damaged_at FROM blobs o WHERE o.namespace_id = @namespace_id AND o.sha256 = given.sha256 LIMIT 1) b
WHERE EXISTS (
    SELECT FROM files f
    LEFT JOIN versions v ON v.namespace_id = f.namespace_id AND v.package_id = f.package_id AND v.id = f.version_id
    WHERE f.namespace_id = @namespace_id AND f.sha256 = b.sha256 AND f.repository_id = @repository_id
      AND f.package_id = @package_id AND f.deleted_at IS NULL AND (v.deleted_at IS NULL OR f.outlives_version) OFFSET 0);

-- FindReadableBlob looks in every repository of the kind that is public or within the scopes.
-- name: FindReadableBlob :many
SELECT f.sha256, r.name AS repository, p.name AS package FROM file_details f
JOIN repositories r ON r.id = f.repository_id
JOIN packages p ON p.namespace_id = f.namespace_id AND p.id = f.package_id
LEFT JOIN versions v ON v.namespace_id = f.namespace_id AND v.package_id = f.package_id AND v.id = f.version_id
WHERE f.namespace_id = @namespace_id
  AND f.sha256 = coalesce(sqlc.narg(sha256)::bytea, (
      SELECT s.sha256 FROM blobs s WHERE s.namespace_id = @namespace_id AND s.sha512 = @sha512 LIMIT 1))
  AND f.damaged_at IS NULL AND r.kind = @kind AND r.deleted_at IS NULL AND p.deleted_at IS NULL
  AND (v.deleted_at IS NULL OR f.outlives_version)
  AND (r.public OR @scopes::text[] && ARRAY['*', @namespace::text, @namespace::text || '/' || r.name])
LIMIT 20;

-- name: AddChecksums :exec
UPDATE blobs SET sha512 = coalesce(sha512, @sha512), sha1 = coalesce(sha1, @sha1), md5 = coalesce(md5, @md5)
WHERE namespace_id = @namespace_id AND sha256 = @sha256;
