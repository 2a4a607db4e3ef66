-- name: FilesOfVersions :many
SELECT * FROM file_details
WHERE namespace_id = @namespace_id AND package_id = @package_id AND version_id = ANY (@ids::bigint[])
ORDER BY id;

-- name: ListFiles :many
SELECT sqlc.embed(f), v.name AS version FROM file_details f
JOIN versions v ON v.namespace_id = f.namespace_id AND v.package_id = f.package_id AND v.id = f.version_id
WHERE f.namespace_id = @namespace_id AND f.package_id = @package_id AND f.id > @after_id
  AND v.deleted_at IS NULL
ORDER BY f.id LIMIT @max_rows;

-- ListFilesOfVersion orders by a sum, so that no plan walks all the package's files by id.
-- name: ListFilesOfVersion :many
SELECT * FROM file_details f
WHERE f.namespace_id = @namespace_id AND f.package_id = @package_id AND f.id > @after_id
  AND f.version_id = (SELECT v.id FROM versions v WHERE v.namespace_id = @namespace_id AND v.package_id = @package_id
                        AND v.name = @version AND v.deleted_at IS NULL)
ORDER BY f.id + 0 LIMIT @max_rows;

-- name: FileStates :many
SELECT id, name, sha256, (deleted_at IS NOT NULL)::boolean AS hidden, octet_length(metadata)::integer AS metadata_bytes FROM files
WHERE namespace_id = @namespace_id AND package_id = @package_id AND version_id = @version_id::bigint
  AND name = ANY (@names::text[]) AND trash_id = 0;

-- name: ShownFilesOfVersion :many
SELECT id, name, sha256, essential FROM files
WHERE namespace_id = @namespace_id AND package_id = @package_id AND version_id = @version_id::bigint AND deleted_at IS NULL;

-- HasDamage looks at the version's essential files, and at those of all that it contains.
-- name: HasDamage :one
WITH RECURSIVE parts AS (
    SELECT @version_id::bigint AS id
    UNION
    SELECT v.id FROM parts
    JOIN links l ON l.namespace_id = @namespace_id AND l.package_id = @package_id AND l.version_id = parts.id AND l.kind = @contains
    JOIN versions v ON v.namespace_id = l.namespace_id AND v.package_id = l.package_id
                   AND (v.name = l.target OR v.alias <> '' AND v.alias = l.target)
)
SELECT EXISTS (SELECT FROM parts
               JOIN files f ON f.namespace_id = @namespace_id AND f.package_id = @package_id AND f.version_id = parts.id
               JOIN blobs b ON b.namespace_id = f.namespace_id AND b.sha256 = f.sha256
               WHERE f.essential AND b.damaged_at IS NOT NULL);

-- AddFile is PutFiles for one file whose name is free, in half the time.
-- name: AddFile :exec
INSERT INTO files (namespace_id, package_id, repository_id, version_id, created_at, name, sha256,
                   media_type, build_group, metadata, counts_as_download, outlives_version, essential, unconfirmed_by)
VALUES (@namespace_id, @package_id, @repository_id, @version_id, @created_at, @name, @sha256,
        @media_type, @build_group, @metadata, @counts_as_download, @outlives_version, @essential, @unconfirmed_by);

-- PutFiles takes the same bytes for a second time as their confirmation.
-- name: PutFiles :exec
INSERT INTO files (namespace_id, package_id, repository_id, version_id, created_at, name, sha256,
                   media_type, build_group, metadata, counts_as_download, outlives_version, essential, unconfirmed_by)
SELECT @namespace_id, @package_id, @repository_id, sqlc.narg(version_id)::bigint, unnest(@dates::timestamptz[]),
       unnest(@names::text[]), unnest(@digests::bytea[]), unnest(@media_types::text[]),
       unnest(@build_groups::text[]), unnest(@metadata::bytea[]),
       unnest(@counts_as_download::boolean[]), unnest(@outlives_version::boolean[]), unnest(@essential::boolean[]),
       (ARRAY[@uploader::text])[unnest(@unconfirmed::boolean[])::integer]
ON CONFLICT (namespace_id, package_id, version_id, name, trash_id)
DO UPDATE SET sha256 = excluded.sha256, media_type = excluded.media_type, build_group = excluded.build_group,
              metadata = excluded.metadata, counts_as_download = excluded.counts_as_download,
              outlives_version = excluded.outlives_version, essential = excluded.essential,
              created_at = excluded.created_at, deleted_at = NULL, deleted_by = '', retention_run = NULL,
              withdrawn = false, may_be_encoded = false, replaced_sha256 = files.sha256,
              unconfirmed_by = CASE WHEN files.sha256 <> excluded.sha256 THEN excluded.unconfirmed_by END;

-- TrashFiles frees the files' names. Those that are hidden already keep their date.
-- name: TrashFiles :exec
UPDATE files SET deleted_at = coalesce(deleted_at, @now::timestamptz), trash_id = id,
                 deleted_by = CASE WHEN deleted_at IS NULL THEN @deleted_by::text ELSE deleted_by END
WHERE namespace_id = @namespace_id AND package_id = @package_id AND id = ANY (@ids::bigint[]);

-- name: HideFilesOfVersion :exec
UPDATE files f SET deleted_at = @deleted_at::timestamptz,
    deleted_by = (SELECT v.deleted_by FROM versions v WHERE v.namespace_id = f.namespace_id AND v.package_id = f.package_id AND v.id = f.version_id)
WHERE f.namespace_id = @namespace_id AND f.package_id = @package_id AND f.version_id = @version_id::bigint
  AND f.deleted_at IS NULL;

-- name: EndLeases :exec
DELETE FROM files
WHERE namespace_id = @namespace_id AND package_id = @package_id AND version_id IS NULL AND name = ANY (@names::text[]);

-- name: FindLiveUser :one
SELECT v.name FROM files f
JOIN versions v ON v.namespace_id = f.namespace_id AND v.package_id = f.package_id AND v.id = f.version_id
WHERE f.namespace_id = @namespace_id AND f.sha256 = @sha256 AND f.repository_id = @repository_id
  AND f.package_id = @package_id AND f.deleted_at IS NULL AND v.deleted_at IS NULL
LIMIT 1;

-- name: HideBlobInPackage :exec
UPDATE files SET deleted_at = @now::timestamptz, deleted_by = @deleted_by
WHERE namespace_id = @namespace_id AND sha256 = @sha256 AND repository_id = @repository_id
  AND package_id = @package_id AND deleted_at IS NULL;

-- CurrentContent is NULL unless the version with the tag, or else the name, serves the file.
-- name: CurrentContent :one
SELECT (SELECT f.sha256 FROM versions v
        JOIN files f ON f.namespace_id = v.namespace_id AND f.package_id = v.package_id AND f.version_id = v.id
        WHERE v.namespace_id = @namespace_id AND v.package_id = @package_id AND v.deleted_at IS NULL
          AND f.name = @name AND f.deleted_at IS NULL
          AND v.id = CASE WHEN @tag::text = ''
              THEN (SELECT n.id FROM versions n WHERE n.namespace_id = @namespace_id AND n.package_id = @package_id AND n.name = @version)
              ELSE (SELECT t.version_id FROM tags t WHERE t.namespace_id = @namespace_id AND t.package_id = @package_id AND t.name = @tag::text) END)::bytea;

-- name: HasBuild :one
SELECT EXISTS (SELECT FROM files
               WHERE namespace_id = @namespace_id AND package_id = @package_id AND version_id = @version_id::bigint AND build_group = @build_group);
