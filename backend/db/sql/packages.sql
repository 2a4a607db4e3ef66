-- name: UpsertPackage :one
INSERT INTO packages AS p (namespace_id, repository_id, name, revision, created_at, updated_at, search_text)
VALUES (@namespace_id, @repository_id, @name, 1, @now, @now, '')
ON CONFLICT (namespace_id, repository_id, name)
DO UPDATE SET revision = p.revision + 1, updated_at = excluded.updated_at
RETURNING *;

-- name: RaiseRevision :one
UPDATE packages SET revision = revision + 1, updated_at = @now
WHERE namespace_id = @namespace_id AND repository_id = @repository_id AND name = @name AND deleted_at IS NULL
RETURNING *;

-- LockPackageInAnyState keeps updated_at when @now is NULL.
-- name: LockPackageInAnyState :one
UPDATE packages SET revision = revision + 1, updated_at = coalesce(sqlc.narg(now), updated_at)
WHERE namespace_id = @namespace_id AND repository_id = @repository_id AND name = @name
RETURNING *;

-- name: GetPackage :one
SELECT * FROM packages
WHERE namespace_id = @namespace_id AND repository_id = @repository_id AND name = @name AND deleted_at IS NULL;

-- ListPackages prefers a version that is not about another, as a signature is. OFFSET 0
-- keeps the planner from joining and sorting the whole repository for one page.
-- name: ListPackages :many
SELECT p.name AS package, newest.name, newest.alias, newest.description, newest.keywords, newest.deprecation, newest.publisher, newest.published_at
FROM packages p
CROSS JOIN LATERAL (
    SELECT v.name, v.alias, v.description, v.keywords, v.deprecation, v.publisher, v.published_at FROM versions v
    WHERE v.namespace_id = p.namespace_id AND v.package_id = p.id AND v.deleted_at IS NULL AND v.id = coalesce(
        (SELECT t.version_id FROM tags t
         WHERE t.namespace_id = p.namespace_id AND t.package_id = p.id AND t.name = @required_tag),
        (SELECT h.id FROM versions h
         WHERE h.namespace_id = p.namespace_id AND h.package_id = p.id AND h.deleted_at IS NULL
           AND NOT EXISTS (SELECT FROM links l WHERE l.namespace_id = h.namespace_id AND l.package_id = h.package_id
                           AND l.version_id = h.id AND l.kind = ANY (@attaching_kinds::integer[]) OFFSET 0)
         ORDER BY h.sort_key DESC, h.id DESC LIMIT 1),
        (SELECT h.id FROM versions h
         WHERE h.namespace_id = p.namespace_id AND h.package_id = p.id AND h.deleted_at IS NULL
         ORDER BY h.sort_key DESC, h.id DESC LIMIT 1))
      AND NOT EXISTS (
          SELECT FROM unnest(@words::text[]) word
          WHERE strpos(lower(concat_ws(' ', p.name, v.description, array_to_string(v.keywords, ' ')) COLLATE "default"), lower(word)) = 0)
    OFFSET 0) newest
WHERE p.namespace_id = @namespace_id AND p.repository_id = @repository_id AND p.deleted_at IS NULL
  AND p.name > @after AND p.name >= @prefix AND p.name < @prefix || chr(1114111)
  AND NOT EXISTS (SELECT FROM unnest(@words::text[]) word WHERE strpos(p.search_text, lower(word)) = 0 OFFSET 0)
ORDER BY p.name LIMIT @max_rows;

-- name: SetPackageProperties :one
UPDATE packages SET properties = @properties WHERE namespace_id = @namespace_id AND id = @id
RETURNING octet_length(properties::text)::integer;

-- name: TrashPackage :exec
UPDATE packages SET deleted_at = @now::timestamptz, deleted_by = @deleted_by WHERE namespace_id = @namespace_id AND id = @id;

-- ReopenPackage hands a package's tombstone down to what it holds, so that the
-- name can be used again while the old versions stay in the trash.
-- name: ReopenPackage :exec
WITH trashed_versions AS (
    UPDATE versions v SET deleted_at = @deleted_at::timestamptz, deleted_by = @deleted_by, changed_revision = @revision
    WHERE v.namespace_id = @namespace_id AND v.package_id = @id AND v.deleted_at IS NULL
), hidden_files AS (
    UPDATE files f SET deleted_at = @deleted_at::timestamptz, deleted_by = @deleted_by
    WHERE f.namespace_id = @namespace_id AND f.package_id = @id AND f.deleted_at IS NULL
      AND (f.version_id IS NULL OR f.outlives_version)
)
UPDATE packages p SET deleted_at = NULL, deleted_by = '', purging = false, properties = @properties
WHERE p.namespace_id = @namespace_id AND p.id = @id;
