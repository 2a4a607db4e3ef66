-- PackagesOfRun returns those of which the trash has something that a run put there.
-- name: PackagesOfRun :many
SELECT p.name FROM packages p
WHERE p.namespace_id = @namespace_id AND p.repository_id = @repository_id AND p.name > @after AND p.id IN (
    SELECT v.package_id FROM versions v WHERE v.namespace_id = @namespace_id AND v.deleted_at IS NOT NULL AND v.retention_run = @run::uuid
    UNION
    SELECT f.package_id FROM files f WHERE f.namespace_id = @namespace_id AND f.deleted_at IS NOT NULL AND f.retention_run = @run::uuid)
ORDER BY p.name LIMIT @max_rows;

-- name: VersionsOfRun :many
SELECT name FROM versions
WHERE namespace_id = @namespace_id AND package_id = @package_id AND deleted_at IS NOT NULL AND retention_run = @run::uuid;

-- RestoreBuildsOfRun leaves those whose version is in the trash.
-- name: RestoreBuildsOfRun :many
WITH restored AS (
    UPDATE files f SET deleted_at = NULL, deleted_by = '', retention_run = NULL, pinned = @pinned FROM versions v
    WHERE f.namespace_id = @namespace_id AND f.package_id = @package_id AND f.deleted_at IS NOT NULL AND f.trash_id = 0
      AND f.retention_run = @run::uuid
      AND v.namespace_id = f.namespace_id AND v.package_id = f.package_id AND v.id = f.version_id AND v.deleted_at IS NULL
    RETURNING v.name, f.build_group
)
SELECT DISTINCT name, build_group FROM restored ORDER BY name, build_group;

-- CountLeftOfRun counts the versions and builds of a run that are in the trash.
-- name: CountLeftOfRun :one
SELECT count(*) FROM (
    SELECT v.package_id, v.id, ''::text FROM versions v
    WHERE v.namespace_id = @namespace_id AND v.deleted_at IS NOT NULL AND v.retention_run = @run::uuid
    UNION
    SELECT f.package_id, f.version_id, f.build_group FROM files f
    WHERE f.namespace_id = @namespace_id AND f.deleted_at IS NOT NULL AND f.retention_run = @run::uuid
) items;

-- FirstRunOfPreview passes over runs that failed.
-- name: FirstRunOfPreview :one
SELECT id FROM tasks
WHERE repository_id = @repository_id AND options->>'preview' = @preview::text AND state <> @failed
ORDER BY created_at, id LIMIT 1;
