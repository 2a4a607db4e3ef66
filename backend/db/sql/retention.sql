-- name: SetRetentionPolicy :exec
INSERT INTO retention_policies (repository_id, policy, settled_at) VALUES (@repository_id, @policy, @now)
ON CONFLICT (repository_id) DO UPDATE SET policy = excluded.policy, settled_at = excluded.settled_at;

-- name: DeleteRetentionPolicy :exec
DELETE FROM retention_policies WHERE repository_id = @repository_id;

-- name: GetRetentionPolicy :one
SELECT policy, settled_at FROM retention_policies WHERE repository_id = @repository_id;

-- name: ClaimDueRetention :many
UPDATE retention_policies k SET settled_at = @now
FROM repositories r JOIN namespaces n ON n.id = r.namespace_id
WHERE r.id = k.repository_id AND k.repository_id IN (
    SELECT d.repository_id FROM retention_policies d JOIN repositories live ON live.id = d.repository_id
    WHERE d.settled_at <= @due_before AND live.deleted_at IS NULL LIMIT @max_rows FOR UPDATE OF d SKIP LOCKED)
RETURNING r.namespace_id, r.id, n.name AS namespace, r.name, k.policy;

-- name: LivePackagesAfter :many
SELECT id, name FROM packages
WHERE namespace_id = @namespace_id AND repository_id = @repository_id AND name > @after AND deleted_at IS NULL
ORDER BY name LIMIT @max_rows;

-- name: RetentionVersions :many
SELECT v.id, v.name, v.alias, v.pinned, v.pushed_at, u.last_used_at FROM versions v
LEFT JOIN version_uses u ON u.namespace_id = v.namespace_id AND u.package_id = v.package_id AND u.version_id = v.id
WHERE v.namespace_id = @namespace_id AND v.package_id = @package_id AND v.deleted_at IS NULL;

-- name: RetentionTags :many
SELECT version_id, name, updated_at FROM tags WHERE namespace_id = @namespace_id AND package_id = @package_id ORDER BY name;

-- name: RetentionLinks :many
SELECT version_id, kind, target FROM links WHERE namespace_id = @namespace_id AND package_id = @package_id;

-- name: RetentionBuilds :many
SELECT version_id::bigint AS version_id, build_group, max(created_at)::timestamptz AS pushed_at, bool_or(pinned)::boolean AS pinned,
       array_agg(replace(name, build_group COLLATE "C", ''))::text[] AS files
FROM files
WHERE namespace_id = @namespace_id AND package_id = @package_id AND version_id IS NOT NULL AND build_group <> '' AND deleted_at IS NULL
GROUP BY version_id, build_group;

-- name: AddRetentionItems :exec
INSERT INTO retention_items (task_id, package_id, package, version_id, build_group, version, tags)
SELECT @task_id, @package_id, @package, unnest(@version_ids::bigint[]), unnest(@build_groups::text[]),
       unnest(@versions::text[]), unnest(@tags::text[])
ON CONFLICT DO NOTHING;

-- name: RetentionItemsOfPackage :many
SELECT version_id, build_group FROM retention_items WHERE task_id = @task_id AND package_id = @package_id;

-- name: ListRetentionItems :many
SELECT * FROM retention_items
WHERE task_id = @task_id
  AND (package_id, version_id, build_group) > (@after_package::bigint, @after_version::bigint, @after_build::text)
ORDER BY package_id, version_id, build_group LIMIT @max_rows;

-- MeasureRetention sums the items' blobs that nothing else outside the trash references.
-- name: MeasureRetention :one
WITH going AS MATERIALIZED (
    SELECT f.id, f.sha256 FROM retention_items i
    JOIN files f ON f.namespace_id = @namespace_id AND f.package_id = i.package_id AND f.version_id = i.version_id
    WHERE i.task_id = @task_id AND f.trash_id = 0 AND (f.build_group = i.build_group OR i.build_group = '' AND f.deleted_at IS NULL)
)
SELECT (SELECT count(*) FROM retention_items i WHERE i.task_id = @task_id AND i.build_group = '') AS versions,
       (SELECT count(*) FROM retention_items i WHERE i.task_id = @task_id AND i.build_group <> '') AS builds,
       (SELECT coalesce(sum(b.size), 0) FROM blobs b
        WHERE b.namespace_id = @namespace_id AND b.sha256 IN (SELECT g.sha256 FROM going g)
          AND NOT EXISTS (SELECT FROM live_files f
                          WHERE f.namespace_id = b.namespace_id AND f.sha256 = b.sha256
                            AND NOT EXISTS (SELECT FROM retention_items i
                                            WHERE i.task_id = @task_id AND i.package_id = f.package_id
                                              AND i.version_id = f.version_id AND i.build_group IN ('', f.build_group))))::bigint AS bytes;
