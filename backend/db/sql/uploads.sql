-- CreateUpload inserts nothing when the principal is at its limit. A session that no
-- client hears of need not be synced: if a crash loses it, its upload fails.
-- name: CreateUpload :one
INSERT INTO uploads (namespace_id, id, repository_id, principal_id, state, generation, size, hash_states, expires_at)
SELECT @namespace_id, @id, @repository_id, @principal_id, 'open', @generation, 0, @hash_states, @expires_at
WHERE (SELECT count(*) FROM uploads u WHERE u.principal_id = @principal_id AND u.state <> 'published') < @max_open::bigint
  AND CASE WHEN @unannounced::boolean THEN set_config('synchronous_commit', 'off', true) IS NOT NULL ELSE true END
RETURNING *;

-- name: GetUpload :one
SELECT * FROM uploads
WHERE namespace_id = @namespace_id AND id = @id AND repository_id = @repository_id
  AND principal_id = @principal_id AND expires_at > @now;

-- name: ClaimUpload :one
UPDATE uploads SET generation = generation + 1, expires_at = @expires_at
WHERE namespace_id = @namespace_id AND id = @id AND repository_id = @repository_id
  AND principal_id = @principal_id AND expires_at > @now
  AND state = 'open' AND size = coalesce(sqlc.narg(size)::bigint, size)
RETURNING *;

-- SaveUpload is fenced by the generation and by the size that the writer last saw.
-- name: SaveUpload :one
UPDATE uploads
SET state = @state, size = @size, hash_states = @hash_states, store_state = @store_state,
    content = @content, object = @object, expires_at = @expires_at
WHERE namespace_id = @namespace_id AND id = @id AND state = @known_state
  AND generation = @generation AND size = @known_size
RETURNING id;

-- name: RenewUpload :exec
UPDATE uploads SET expires_at = @expires_at WHERE namespace_id = @namespace_id AND id = @id AND state = 'open';

-- name: MarkUploadPublished :one
UPDATE uploads SET state = 'published', object = @object, content = NULL, expires_at = @expires_at
WHERE namespace_id = @namespace_id AND id = @id AND state <> 'published'
RETURNING id;

-- PublishOpenUpload is SaveUpload and MarkUploadPublished in one.
-- name: PublishOpenUpload :one
UPDATE uploads
SET state = 'published', size = @size, hash_states = @hash_states, object = @object, content = NULL, expires_at = @expires_at
WHERE namespace_id = @namespace_id AND id = @id AND state = 'open' AND generation = @generation AND size = @known_size
RETURNING id;

-- name: DeleteUnpublishedUpload :one
DELETE FROM uploads WHERE namespace_id = @namespace_id AND id = @id AND state <> 'published' RETURNING id;

-- name: DeleteExpiredUploads :many
DELETE FROM uploads WHERE (namespace_id, id) IN (
    SELECT e.namespace_id, e.id FROM uploads e WHERE e.expires_at <= @now
    ORDER BY e.expires_at LIMIT @max_rows FOR UPDATE SKIP LOCKED)
RETURNING id, state, generation, object;
