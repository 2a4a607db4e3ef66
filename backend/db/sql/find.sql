-- These find many files at once, each by its position in the lists. Every key has a subquery
-- of its own: given joins, the planner may start from the wrong end, and visit every file of
-- a package or every use of a blob. The SELECT around a list hides its length, for which
-- PostgreSQL would plan every call anew.

-- FindFilesByName takes for each file a tag, or else a version.
-- name: FindFilesByName :many
SELECT given.position::integer AS position, sqlc.embed(file_details), v.name::text AS version,
       (SELECT b.content FROM blobs b
        WHERE file_details.object = '' AND b.namespace_id = given.namespace_id AND b.sha256 = file_details.sha256) AS content,
       EXISTS (SELECT FROM blobs d WHERE d.namespace_id = given.namespace_id AND d.damaged_at IS NOT NULL OFFSET 0) AS damage_nearby
FROM (SELECT unnest((SELECT @positions::integer[])) AS position, unnest((SELECT @packages::text[])) AS package,
             unnest((SELECT @namespace_ids::uuid[])) AS namespace_id, unnest((SELECT @repository_ids::uuid[])) AS repository_id,
             unnest((SELECT @tags::text[])) AS tag, unnest((SELECT @versions::text[])) AS version, unnest((SELECT @names::text[])) AS name) given,
LATERAL (SELECT p.id FROM packages p
         WHERE p.namespace_id = given.namespace_id AND p.repository_id = given.repository_id AND p.name = given.package
           AND p.deleted_at IS NULL LIMIT 1) p,
LATERAL (SELECT n.id, n.name, n.deleted_at FROM versions n
         WHERE given.tag = '' AND n.namespace_id = given.namespace_id AND n.package_id = p.id AND n.name = given.version
         UNION ALL
         SELECT a.id, a.name, a.deleted_at FROM versions a
         WHERE given.tag = '' AND a.namespace_id = given.namespace_id AND a.package_id = p.id AND a.alias <> '' AND a.alias = given.version
         UNION ALL
         SELECT tagged.id, CASE WHEN t.by_alias THEN tagged.alias ELSE tagged.name END, tagged.deleted_at FROM tags t,
         LATERAL (SELECT o.id, o.name, o.alias, o.deleted_at FROM versions o
                  WHERE o.namespace_id = t.namespace_id AND o.package_id = t.package_id AND o.id = t.version_id LIMIT 1) tagged
         WHERE given.tag <> '' AND t.namespace_id = given.namespace_id AND t.package_id = p.id AND t.name = given.tag
         LIMIT 1) v,
LATERAL (SELECT f.* FROM file_details f
         WHERE f.namespace_id = given.namespace_id AND f.package_id = p.id AND f.version_id = v.id AND f.name = given.name LIMIT 1) file_details
WHERE v.deleted_at IS NULL;

-- FindFilesByDigest takes for each file a SHA-256, or else a SHA-512.
-- name: FindFilesByDigest :many
SELECT given.position::integer AS position, sqlc.embed(file_details),
       coalesce((SELECT v.name FROM versions v
                 WHERE v.namespace_id = given.namespace_id AND v.package_id = p.id AND v.id = file_details.version_id), '')::text AS version,
       (SELECT b.content FROM blobs b
        WHERE file_details.object = '' AND b.namespace_id = given.namespace_id AND b.sha256 = file_details.sha256) AS content,
       coalesce((SELECT lease.created_at FROM files lease
                 WHERE given.with_lease AND lease.namespace_id = given.namespace_id AND lease.package_id = p.id AND lease.version_id IS NULL
                   AND lease.name = 'sha256:' || encode(file_details.sha256, 'hex') AND lease.deleted_at IS NULL), 'epoch')::timestamptz AS leased_at
FROM (SELECT unnest((SELECT @positions::integer[])) AS position, unnest((SELECT @packages::text[])) AS package,
             unnest((SELECT @namespace_ids::uuid[])) AS namespace_id, unnest((SELECT @repository_ids::uuid[])) AS repository_id,
             unnest((SELECT @sha256s::bytea[])) AS sha256, unnest((SELECT @sha512s::bytea[])) AS sha512,
             unnest((SELECT @with_leases::boolean[])) AS with_lease) given,
LATERAL (SELECT p.id FROM packages p
         WHERE p.namespace_id = given.namespace_id AND p.repository_id = given.repository_id AND p.name = given.package
           AND p.deleted_at IS NULL LIMIT 1) p,
LATERAL (SELECT f.* FROM file_details f
         WHERE f.namespace_id = given.namespace_id AND f.repository_id = given.repository_id AND f.package_id = p.id
           AND f.sha256 = coalesce(given.sha256, (SELECT s.sha256 FROM blobs s
                                                  WHERE s.namespace_id = given.namespace_id AND s.sha512 = given.sha512 LIMIT 1))
           AND (f.outlives_version OR (SELECT v.deleted_at FROM versions v
                                       WHERE v.namespace_id = f.namespace_id AND v.package_id = f.package_id AND v.id = f.version_id) IS NULL)
         LIMIT 1) file_details;
