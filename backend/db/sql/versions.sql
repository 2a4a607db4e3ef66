-- FindVersionAndTags returns a version in any state, with an empty tag, and the live version of each of some tags.
-- name: FindVersionAndTags :many
WITH p AS (SELECT o.id FROM packages o WHERE o.namespace_id = @namespace_id AND o.repository_id = @repository_id AND o.name = @package)
SELECT ''::text AS tag, v.id, v.name, v.alias, v.deleted_at, v.description, v.keywords,
       EXISTS (SELECT FROM files f WHERE f.namespace_id = v.namespace_id AND f.package_id = v.package_id AND f.version_id = v.id
                                     AND f.name = @file::text OFFSET 0) AS has_file
FROM versions v
WHERE v.namespace_id = @namespace_id AND v.package_id = (SELECT p.id FROM p) AND v.name = @name
UNION ALL
SELECT t.name, v.id, v.name, v.alias, v.deleted_at, '', '{}', false FROM tags t
CROSS JOIN LATERAL (SELECT live.id, live.name, live.alias, live.deleted_at FROM versions live
                    WHERE live.namespace_id = t.namespace_id AND live.package_id = t.package_id AND live.id = t.version_id
                      AND live.deleted_at IS NULL OFFSET 0) v
WHERE t.namespace_id = @namespace_id AND t.package_id = (SELECT p.id FROM p) AND t.name = ANY ((SELECT @tags::text[])::text[]);

-- NextVersionID must follow the package's lock, so that its versions' ids rise.
-- name: NextVersionID :one
SELECT nextval('versions_id_seq')::bigint;

-- name: CreateVersion :exec
WITH counted AS (
    UPDATE packages p
    SET version_count = version_count + 1, index_bytes = p.index_bytes + @index_bytes,
        search_text = CASE WHEN strpos(p.search_text, lower(@search_text::text)) > 0 THEN p.search_text
                           WHEN octet_length(p.search_text || @search_text::text) < 1500 THEN p.search_text || lower(@search_text::text) || ' ' END
    WHERE p.namespace_id = @namespace_id AND p.id = @package_id
)
INSERT INTO versions (namespace_id, package_id, id, name, alias, sort_key, metadata, description, keywords,
                      deprecation, publisher, created_revision, changed_revision, published_at, pushed_at, prerelease, index_bytes, undated)
OVERRIDING SYSTEM VALUE
VALUES (@namespace_id, @package_id, @id, @name, @alias, @sort_key, @metadata, @description, @keywords,
        @deprecation, @publisher, @revision, @revision, @published_at, @pushed_at, @prerelease, @index_bytes, @undated);

-- name: ReviseVersion :exec
UPDATE versions SET alias = @alias, changed_revision = @revision, pushed_at = @now, deleted_at = NULL, deleted_by = '', retention_run = NULL,
                    complete = complete AND (deleted_at IS NULL OR NOT @drops_files::boolean)
WHERE namespace_id = @namespace_id AND package_id = @package_id AND id = @id;

-- name: PinVersions :exec
UPDATE versions SET pinned = @pinned
WHERE namespace_id = @namespace_id AND package_id = @package_id AND id = ANY (@ids::bigint[]);

-- name: GetDeprecations :many
SELECT id, deprecation FROM versions
WHERE namespace_id = @namespace_id AND package_id = @package_id AND id = ANY (@ids::bigint[]) AND deprecation <> '';

-- name: UnpinBuilds :exec
UPDATE files SET pinned = false
WHERE namespace_id = @namespace_id AND package_id = @package_id AND version_id = ANY (@ids::bigint[]) AND pinned;

-- name: FindLiveVersions :many
SELECT v.id, v.name, v.alias FROM versions v
WHERE v.namespace_id = @namespace_id AND v.package_id = @package_id AND v.deleted_at IS NULL
  AND v.name = ANY (@names::text[])
UNION
SELECT v.id, v.name, v.alias FROM versions v
WHERE v.namespace_id = @namespace_id AND v.package_id = @package_id AND v.deleted_at IS NULL
  AND v.alias <> '' AND v.alias = ANY (@names::text[]);

-- name: LiveVersionIDs :many
SELECT id FROM versions WHERE namespace_id = @namespace_id AND package_id = @package_id AND deleted_at IS NULL;

-- VersionStates returns all that can change of a package's live versions, with their weights as in version_heads.
-- name: VersionStates :many
SELECT v.id, v.changed_revision, v.alias, v.deprecation, v.pinned, v.complete, v.pushed_at,
       ARRAY(SELECT f.id FROM files f
             WHERE f.namespace_id = v.namespace_id AND f.package_id = v.package_id AND f.version_id = v.id AND f.deleted_at IS NULL)::bigint[] AS file_ids,
       (octet_length(v.metadata) + octet_length(v.description) + 32 * cardinality(v.keywords))::bigint AS weight
FROM versions v
WHERE v.namespace_id = @namespace_id AND v.package_id = @package_id AND v.deleted_at IS NULL
ORDER BY v.sort_key, v.id;

-- name: MetadataSize :one
SELECT octet_length(metadata)::bigint FROM versions WHERE namespace_id = @namespace_id AND package_id = @package_id AND id = @id;

-- name: VersionHeads :many
SELECT id, sort_key, weight FROM version_heads
WHERE namespace_id = @namespace_id AND package_id = @package_id
  AND (sort_key, id) > (@after_key::bytea, @after_id::bigint) AND deleted_at IS NULL
ORDER BY sort_key, id LIMIT @max_rows;

-- name: VersionHeadsDescending :many
SELECT id, sort_key, weight FROM version_heads
WHERE namespace_id = @namespace_id AND package_id = @package_id
  AND (sort_key, id) < (@before_key::bytea, @before_id::bigint) AND deleted_at IS NULL
ORDER BY sort_key DESC, id DESC LIMIT @max_rows;

-- name: LinkingVersionHeads :many
SELECT v.id, v.sort_key, v.weight FROM version_heads v
WHERE v.namespace_id = @namespace_id AND v.package_id = @package_id AND v.deleted_at IS NULL
  AND (v.sort_key, v.id) > (@after_key::bytea, @after_id::bigint)
  AND v.id IN (SELECT l.version_id FROM links l
               WHERE l.namespace_id = @namespace_id AND l.package_id = @package_id
                 AND l.kind = @kind AND l.target = ANY (@targets::text[]))
ORDER BY v.sort_key, v.id LIMIT @max_rows;

-- name: GetVersions :many
SELECT sqlc.embed(v), u.last_used_at, coalesce(u.downloads, 0)::bigint AS downloads FROM versions v
LEFT JOIN version_uses u ON u.namespace_id = v.namespace_id AND u.package_id = v.package_id AND u.version_id = v.id
WHERE v.namespace_id = @namespace_id AND v.package_id = @package_id AND v.id = ANY (@ids::bigint[])
ORDER BY v.sort_key, v.id;

-- DeprecateVersions returns by how much the metadata and the package's index have grown.
-- name: DeprecateVersions :one
WITH changed AS (
    UPDATE versions v SET deprecation = given.message, changed_revision = @revision,
        index_bytes = greatest(v.index_bytes + octet_length(given.message) - octet_length(v.deprecation), 0)
    FROM (SELECT unnest(@ids::bigint[]) AS id, unnest(@messages::text[]) AS message) given,
    LATERAL (SELECT o.deprecation, o.index_bytes FROM versions o
             WHERE o.namespace_id = @namespace_id AND o.package_id = @package_id AND o.id = given.id LIMIT 1) before
    WHERE v.namespace_id = @namespace_id AND v.package_id = @package_id AND v.id = given.id AND v.deprecation <> given.message
    RETURNING octet_length(v.deprecation) - octet_length(before.deprecation) AS metadata_bytes, v.index_bytes - before.index_bytes AS index_bytes
), grown AS (
    SELECT coalesce(sum(c.metadata_bytes), 0)::bigint AS metadata_bytes, coalesce(sum(c.index_bytes), 0)::bigint AS index_bytes FROM changed c
)
UPDATE packages p SET index_bytes = p.index_bytes + grown.index_bytes FROM grown
WHERE p.namespace_id = @namespace_id AND p.id = @package_id
RETURNING grown.metadata_bytes, grown.index_bytes;

-- name: TrashVersions :exec
UPDATE versions SET deleted_at = @now::timestamptz, deleted_by = @deleted_by, retention_run = sqlc.narg(retention_run), changed_revision = @revision
WHERE namespace_id = @namespace_id AND package_id = @package_id AND id = ANY (@ids::bigint[]);

-- name: AddLinks :exec
INSERT INTO links (namespace_id, package_id, version_id, kind, target)
SELECT @namespace_id, @package_id, @version_id, unnest(@kinds::integer[]), unnest(@targets::text[])
ON CONFLICT DO NOTHING;

-- name: FindLinkFromOthers :one
SELECT v.name, l.target FROM links l
JOIN versions v ON v.namespace_id = l.namespace_id AND v.package_id = l.package_id AND v.id = l.version_id
WHERE l.namespace_id = @namespace_id AND l.package_id = @package_id AND l.kind = @kind
  AND l.target = ANY (@targets::text[]) AND v.deleted_at IS NULL AND v.id <> ALL (@ids::bigint[])
LIMIT 1;
