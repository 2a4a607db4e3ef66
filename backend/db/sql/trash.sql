-- ListTrash leaves out what is inside a deleted repository, which comes back with it.
-- Each part walks an index from the cursor, so that a page does not read the whole trash.
-- name: ListTrash :many
SELECT listed.*, ARRAY(
    SELECT own.name FROM tags own
    WHERE listed.key = '' AND own.namespace_id = @namespace_id AND own.package_id = listed.package_id AND own.version_id = listed.version_id
    ORDER BY own.name || '')::text[] AS tags
FROM (
    (SELECT r.name AS repository, ''::text AS package, ''::text AS version, ''::text AS build,
            ''::text AS file, ''::text AS tag, false AS moved, r.deleted_at::timestamptz AS deleted_at,
            0::bigint AS package_id, 0::bigint AS version_id, r.id::text AS key, r.deleted_by, ''::text AS retention_run
     FROM repositories r WHERE r.namespace_id = @namespace_id AND r.purged_at IS NULL
       AND sqlc.narg(run)::uuid IS NULL
       AND (cardinality(@patterns::text[]) = 0 OR concat_ws(' ', r.name, r.deleted_by) COLLATE "default" ILIKE ALL (@patterns::text[]))
       AND (r.deleted_at, 0, 0, r.id::text) < (@before::timestamptz, @before_package::bigint, @before_version::bigint, @before_key::text)
       AND (sqlc.narg(repository_id)::uuid IS NULL OR r.id = sqlc.narg(repository_id)::uuid))
    UNION ALL
    (SELECT r.name, p.name, '', '', '', '', false, p.deleted_at, p.id, 0, '', p.deleted_by, ''
     FROM packages p JOIN repositories r ON r.id = p.repository_id
     WHERE p.namespace_id = @namespace_id AND p.deleted_at IS NOT NULL AND r.deleted_at IS NULL
       AND (p.deleted_at, p.id, 0) < (@before::timestamptz, @before_package::bigint, @before_version::bigint)
       AND (sqlc.narg(repository_id)::uuid IS NULL OR r.id = sqlc.narg(repository_id)::uuid)
       AND sqlc.narg(run)::uuid IS NULL
       AND (cardinality(@patterns::text[]) = 0 OR concat_ws(' ', r.name, p.name, p.deleted_by) COLLATE "default" ILIKE ALL (@patterns::text[]))
     ORDER BY p.deleted_at DESC, p.id DESC LIMIT @max_rows)
    UNION ALL
    (SELECT r.name, p.name, v.name, '', '', '', false, v.deleted_at, v.package_id, v.id, '', v.deleted_by, coalesce(v.retention_run::text, '')
     FROM versions v
     JOIN packages p ON p.namespace_id = v.namespace_id AND p.id = v.package_id
     JOIN repositories r ON r.id = p.repository_id
     WHERE v.namespace_id = @namespace_id AND v.deleted_at IS NOT NULL AND r.deleted_at IS NULL
       AND (v.deleted_at, v.package_id, v.id, '') < (@before::timestamptz, @before_package::bigint, @before_version::bigint, @before_key::text)
       AND (sqlc.narg(repository_id)::uuid IS NULL OR r.id = sqlc.narg(repository_id)::uuid)
       AND (sqlc.narg(run)::uuid IS NULL OR v.retention_run = sqlc.narg(run)::uuid)
       AND (cardinality(@patterns::text[]) = 0 OR concat_ws(' ', r.name, p.name, v.name, v.deleted_by, (
           SELECT string_agg(g.name, ' ') FROM tags g WHERE g.namespace_id = v.namespace_id AND g.package_id = v.package_id AND g.version_id = v.id
       )) COLLATE "default" ILIKE ALL (@patterns::text[]))
     ORDER BY v.deleted_at DESC, v.package_id DESC, v.id DESC LIMIT @max_rows)
    UNION ALL
    -- The files of a build that went together are one item.
    (SELECT DISTINCT ON (f.deleted_at, f.package_id, f.version_id, item.key)
            r.name, p.name, v.name, CASE WHEN item.key = f.build_group THEN f.build_group ELSE '' END,
            CASE WHEN item.key = f.build_group THEN '' ELSE f.name END, '', false, f.deleted_at, f.package_id, f.version_id, item.key,
            f.deleted_by, coalesce(f.retention_run::text, '')
     FROM files f
     CROSS JOIN LATERAL (SELECT CASE WHEN f.trash_id = 0 AND f.build_group <> '' THEN f.build_group ELSE chr(1) || f.id END AS key) item
     JOIN versions v ON v.namespace_id = f.namespace_id AND v.package_id = f.package_id AND v.id = f.version_id
     JOIN packages p ON p.namespace_id = f.namespace_id AND p.id = f.package_id
     JOIN repositories r ON r.id = f.repository_id
     WHERE f.namespace_id = @namespace_id AND f.deleted_at <= @before::timestamptz
       AND (v.deleted_at IS NULL OR f.trash_id <> 0) AND p.deleted_at IS NULL AND r.deleted_at IS NULL
       AND (f.deleted_at, f.package_id, f.version_id, item.key) < (@before::timestamptz, @before_package::bigint, @before_version::bigint, @before_key::text)
       AND (sqlc.narg(repository_id)::uuid IS NULL OR r.id = sqlc.narg(repository_id)::uuid)
       AND (sqlc.narg(run)::uuid IS NULL OR f.retention_run = sqlc.narg(run)::uuid)
       AND (cardinality(@patterns::text[]) = 0 OR concat_ws(' ', r.name, p.name, v.name, f.build_group, f.name, f.deleted_by) COLLATE "default" ILIKE ALL (@patterns::text[]))
     ORDER BY f.deleted_at DESC, f.package_id DESC, f.version_id DESC, item.key DESC LIMIT @max_rows)
    UNION ALL
    (SELECT r.name, p.name, v.name, '', '', t.name, t.moved, t.deleted_at, t.package_id, t.version_id, chr(2) || t.name COLLATE "default",
            t.deleted_by, ''
     FROM trashed_tags t
     JOIN versions v ON v.namespace_id = t.namespace_id AND v.package_id = t.package_id AND v.id = t.version_id
     JOIN packages p ON p.namespace_id = t.namespace_id AND p.id = t.package_id
     JOIN repositories r ON r.id = p.repository_id
     WHERE t.namespace_id = @namespace_id AND (@moved_tags::boolean OR NOT t.moved) AND p.deleted_at IS NULL AND r.deleted_at IS NULL
       AND (t.deleted_at, t.package_id, t.version_id, chr(2) || t.name COLLATE "default") < (@before::timestamptz, @before_package::bigint, @before_version::bigint, @before_key::text)
       AND (sqlc.narg(repository_id)::uuid IS NULL OR r.id = sqlc.narg(repository_id)::uuid)
       AND sqlc.narg(run)::uuid IS NULL
       AND (cardinality(@patterns::text[]) = 0 OR concat_ws(' ', r.name, p.name, v.name, t.name, t.deleted_by) COLLATE "default" ILIKE ALL (@patterns::text[]))
     ORDER BY t.deleted_at DESC, t.package_id DESC, t.version_id DESC, chr(2) || t.name COLLATE "default" DESC LIMIT @max_rows)
) listed
ORDER BY deleted_at DESC, package_id DESC, version_id DESC, key DESC LIMIT @max_rows;

-- name: FindTrashedRepository :one
SELECT id FROM repositories
WHERE namespace_id = @namespace_id AND name = @name AND deleted_at = coalesce(sqlc.narg(deleted_at), deleted_at) AND purged_at IS NULL
ORDER BY deleted_at DESC LIMIT 1;

-- name: RestoreRepository :one
UPDATE repositories SET deleted_at = NULL, deleted_by = '', name = @name WHERE id = @id AND deleted_at IS NOT NULL AND NOT purging
RETURNING id;

-- name: RestorePackage :exec
UPDATE packages SET deleted_at = NULL, deleted_by = '' WHERE namespace_id = @namespace_id AND id = @id;

-- name: VersionsByName :many
SELECT v.id, v.name, v.alias, v.deleted_at FROM versions v
WHERE v.namespace_id = @namespace_id AND v.package_id = @package_id AND v.name = ANY (@names::text[])
UNION
SELECT v.id, v.name, v.alias, v.deleted_at FROM versions v
WHERE v.namespace_id = @namespace_id AND v.package_id = @package_id AND v.alias <> '' AND v.alias = ANY (@names::text[]);

-- name: TrashedVersionNames :many
SELECT name FROM versions WHERE namespace_id = @namespace_id AND package_id = @package_id AND deleted_at IS NOT NULL;

-- CompanionsOfVersions returns what the versions contain, and what is attached to them and
-- went to the trash with them, and so on from those in the trash. Each OFFSET 0 keeps a step
-- of a long chain to one lookup by index.
-- name: CompanionsOfVersions :many
WITH RECURSIVE reached (name, is_given) AS (
    SELECT g.name, true FROM versions g WHERE g.namespace_id = @namespace_id AND g.package_id = @package_id AND g.id = ANY (@ids::bigint[])
    UNION
    SELECT step.name, false FROM reached r,
    LATERAL (SELECT n.id, n.name, n.alias, n.deleted_at FROM versions n
             WHERE n.namespace_id = @namespace_id AND n.package_id = @package_id AND n.name = r.name
             UNION ALL
             SELECT o.id, o.name, o.alias, o.deleted_at FROM versions o
             WHERE o.namespace_id = @namespace_id AND o.package_id = @package_id AND o.alias <> '' AND o.alias = r.name
             OFFSET 0) v,
    LATERAL (SELECT c.target AS name FROM links c
             WHERE c.namespace_id = @namespace_id AND c.package_id = @package_id AND c.version_id = v.id AND c.kind = @contains
             UNION ALL
             SELECT (SELECT a.name FROM versions a
                     WHERE a.namespace_id = l.namespace_id AND a.package_id = l.package_id AND a.id = l.version_id AND a.deleted_at = v.deleted_at)
             FROM links l
             WHERE l.namespace_id = @namespace_id AND l.package_id = @package_id AND l.target = ANY (ARRAY[v.name, v.alias])
               AND l.kind <> @contains AND l.kind <> @expects
             OFFSET 0) step
    WHERE v.deleted_at IS NOT NULL AND step.name IS NOT NULL
)
SELECT name::text FROM reached WHERE NOT is_given;

-- RestoreVersions leaves in the trash the files and builds that went there before their version.
-- name: RestoreVersions :exec
WITH shown AS (
    UPDATE files f SET deleted_at = NULL, deleted_by = '', retention_run = NULL FROM versions held
    WHERE held.namespace_id = @namespace_id AND held.package_id = @package_id AND held.id = ANY (@ids::bigint[])
      AND f.namespace_id = held.namespace_id AND f.package_id = held.package_id AND f.version_id = held.id
      AND f.deleted_at IS NOT NULL AND f.trash_id = 0 AND (f.outlives_version OR f.deleted_at > held.deleted_at)
)
UPDATE versions v SET deleted_at = NULL, deleted_by = '', retention_run = NULL, changed_revision = @revision
WHERE v.namespace_id = @namespace_id AND v.package_id = @package_id AND v.id = ANY (@ids::bigint[]);

-- name: RestoreBuild :many
UPDATE files SET deleted_at = NULL, deleted_by = '', retention_run = NULL, pinned = true
WHERE namespace_id = @namespace_id AND package_id = @package_id AND version_id = @version_id::bigint
  AND build_group = @build_group AND deleted_at IS NOT NULL AND trash_id = 0
RETURNING id;

-- FindTrashedFiles returns the last deleted file of each name.
-- name: FindTrashedFiles :many
SELECT DISTINCT ON (name) id, name FROM files
WHERE namespace_id = @namespace_id AND package_id = @package_id AND version_id = @version_id::bigint
  AND name = ANY (@names::text[]) AND deleted_at = coalesce(sqlc.narg(deleted_at), deleted_at)
ORDER BY name, deleted_at DESC, id DESC;

-- RestoreFiles pins a file of a build, or retention could take it at once.
-- name: RestoreFiles :exec
UPDATE files SET deleted_at = NULL, deleted_by = '', retention_run = NULL,
                 trash_id = 0, pinned = build_group <> '', unconfirmed_by = NULL, withdrawn = false
WHERE namespace_id = @namespace_id AND package_id = @package_id AND id = ANY (@ids::bigint[]);

-- name: TrashBuilds :exec
UPDATE files SET deleted_at = @now::timestamptz, deleted_by = @deleted_by, retention_run = sqlc.narg(retention_run)
WHERE namespace_id = @namespace_id AND package_id = @package_id AND deleted_at IS NULL
  AND (version_id, build_group) IN (SELECT unnest(@version_ids::bigint[]), unnest(@build_groups::text[]));

-- name: TrashedBytesOfRepository :one
SELECT (CASE WHEN trash_is_large(@namespace_id) THEN (
    SELECT coalesce(sum(a.size), 0) FROM blobs a
    WHERE a.namespace_id = @namespace_id
      AND a.sha256 IN (SELECT h.sha256 FROM files h WHERE h.namespace_id = @namespace_id AND h.repository_id = @repository_id)
      AND NOT EXISTS (SELECT FROM live_files l WHERE l.namespace_id = @namespace_id AND l.sha256 = a.sha256 AND l.repository_id = @repository_id)
) ELSE (
    SELECT coalesce(sum(b.size), 0) FROM blobs b
    WHERE b.namespace_id = @namespace_id
      AND b.sha256 IN (SELECT t.sha256 FROM trashed_files t WHERE t.namespace_id = @namespace_id AND t.repository_id = @repository_id)
      AND NOT EXISTS (SELECT FROM live_files f
                      WHERE f.namespace_id = b.namespace_id AND f.sha256 = b.sha256 AND f.repository_id = @repository_id OFFSET 0)
) END)::bigint;
