-- name: FindCredentials :many
SELECT t.secret_hash, t.id, t.expires_at, t.revoked_at, t.scoped, p.id AS principal_id, p.name, p.disabled_at,
       ARRAY(SELECT g.scope FROM token_rights g WHERE g.token_id = t.id ORDER BY g.scope)::text[] AS scopes,
       ARRAY(SELECT g.role FROM token_rights g WHERE g.token_id = t.id ORDER BY g.scope)::integer[] AS roles
FROM tokens t JOIN principals p ON p.id = t.principal_id
WHERE t.secret_hash = ANY(@secret_hashes::bytea[]);

-- UpsertPrincipal tells a new row by xmax: a conflict leaves its lock there.
-- name: UpsertPrincipal :one
INSERT INTO principals (name, created_at) VALUES (@name, @now)
ON CONFLICT (name) DO UPDATE SET name = excluded.name
RETURNING id, (xmax::text = '0')::boolean AS created;

-- A principal's row lock orders the making of its tokens with the loss of its rights.
-- name: LockPrincipal :one
SELECT id FROM principals WHERE name = @name FOR NO KEY UPDATE;

-- name: LockOwnerOfToken :one
SELECT p.id, p.name, t.parent_id FROM tokens t JOIN principals p ON p.id = t.principal_id WHERE t.id = @id FOR NO KEY UPDATE OF p;

-- name: ListPrincipals :many
SELECT p.name, p.disabled_at,
       ARRAY(SELECT g.scope FROM live_grants g WHERE g.principal_id = p.id ORDER BY g.scope)::text[] AS scopes,
       ARRAY(SELECT g.role FROM live_grants g WHERE g.principal_id = p.id ORDER BY g.scope)::integer[] AS roles
FROM principals p WHERE p.name > @after ORDER BY p.name LIMIT @max_rows;

-- name: SetPrincipalDisabled :exec
UPDATE principals SET disabled_at = @disabled_at WHERE id = @id;

-- SetGrant returns the role that it has replaced, or zero.
-- name: SetGrant :one
WITH before AS (
    SELECT o.role FROM grants o WHERE o.principal_id = @principal_id
      AND o.namespace_id IS NOT DISTINCT FROM @namespace_id AND o.repository_id IS NOT DISTINCT FROM @repository_id
)
INSERT INTO grants (principal_id, namespace_id, repository_id, role)
VALUES (@principal_id, @namespace_id, @repository_id, @role)
ON CONFLICT (principal_id, namespace_id, repository_id) DO UPDATE SET role = excluded.role
RETURNING coalesce((SELECT b.role FROM before b), 0)::integer;

-- name: AddTokenGrant :exec
INSERT INTO token_grants (token_id, namespace_id, repository_id, role) VALUES (@token_id, @namespace_id, @repository_id, @role);

-- LimitTokenGrants brings what a principal's scoped tokens have within a scope down to
-- what the principal has. On the scope itself they keep at most @most, and only with @inside
-- does anything within it change. It returns how many grants it has changed.
-- name: LimitTokenGrants :one
WITH inside AS (
    SELECT k.id, k.role,
           CASE WHEN k.namespace_id IS NOT DISTINCT FROM sqlc.narg(namespace_id)::uuid
                     AND k.repository_id IS NOT DISTINCT FROM sqlc.narg(repository_id)::uuid THEN @most::integer
                WHEN NOT @inside::boolean THEN k.role
                ELSE (SELECT coalesce(max(g.role), 0) FROM grants g WHERE g.principal_id = t.principal_id
                        AND (g.namespace_id IS NULL OR g.namespace_id = k.namespace_id)
                        AND (g.repository_id IS NULL OR g.repository_id = k.repository_id)) END AS allowed
    FROM tokens t JOIN token_grants k ON k.token_id = t.id
    WHERE t.principal_id = @principal_id
      AND (sqlc.narg(namespace_id)::uuid IS NULL OR k.namespace_id = sqlc.narg(namespace_id)::uuid)
      AND (sqlc.narg(repository_id)::uuid IS NULL OR k.repository_id = sqlc.narg(repository_id)::uuid)
), removed AS (
    DELETE FROM token_grants d WHERE d.id = ANY (ARRAY(SELECT i.id FROM inside i WHERE i.allowed = 0))
), lowered AS (
    UPDATE token_grants u SET role = i.allowed FROM inside i WHERE u.id = i.id AND i.allowed BETWEEN 1 AND i.role - 1
)
SELECT count(*) FROM inside WHERE allowed < role;

-- name: RemoveGrant :one
DELETE FROM grants
WHERE principal_id = @principal_id
  AND namespace_id IS NOT DISTINCT FROM @namespace_id AND repository_id IS NOT DISTINCT FROM @repository_id
RETURNING role;

-- name: CreateToken :one
INSERT INTO tokens (id, principal_id, secret_hash, description, bootstrap, created_at, expires_at, scoped, parent_id)
VALUES (@id, @principal_id, @secret_hash, @description, @bootstrap, @now, @expires_at, @scoped, @parent_id)
ON CONFLICT (secret_hash) DO UPDATE SET revoked_at = NULL WHERE tokens.bootstrap AND excluded.bootstrap
RETURNING id;

-- name: GetToken :one
SELECT sqlc.embed(t), p.name AS principal,
       ARRAY(SELECT g.scope FROM token_rights g WHERE g.token_id = t.id ORDER BY g.scope)::text[] AS scopes,
       ARRAY(SELECT g.role FROM token_rights g WHERE g.token_id = t.id ORDER BY g.scope)::integer[] AS roles
FROM tokens t JOIN principals p ON p.id = t.principal_id WHERE t.id = @id;

-- name: ListTokens :many
SELECT sqlc.embed(t), p.name AS principal,
       ARRAY(SELECT g.scope FROM token_rights g WHERE g.token_id = t.id ORDER BY g.scope)::text[] AS scopes,
       ARRAY(SELECT g.role FROM token_rights g WHERE g.token_id = t.id ORDER BY g.scope)::integer[] AS roles
FROM tokens t JOIN principals p ON p.id = t.principal_id
WHERE t.id > @after AND (@principal::text = '' OR p.name = @principal)
  AND (sqlc.narg(family)::uuid IS NULL OR sqlc.narg(family)::uuid IN (t.id, t.parent_id))
ORDER BY t.id LIMIT @max_rows;

-- RevokeToken also revokes the tokens that it has made, and theirs.
-- name: RevokeToken :exec
WITH RECURSIVE family AS (
    SELECT @id::uuid AS id
    UNION
    SELECT child.id FROM family JOIN tokens child ON child.parent_id = family.id
)
UPDATE tokens t SET revoked_at = @now::timestamptz WHERE t.id = ANY (ARRAY(SELECT family.id FROM family)) AND t.revoked_at IS NULL;

-- name: RevokeBootstrapTokens :many
UPDATE tokens SET revoked_at = @now::timestamptz WHERE bootstrap AND revoked_at IS NULL RETURNING id;

-- RecordTokenUse skips locked rows, so that two replicas never deadlock on them.
-- name: RecordTokenUse :exec
UPDATE tokens t SET last_used_at = greatest(t.last_used_at, used.at)
FROM (SELECT unnest(@ids::uuid[]) AS id, unnest(@times::timestamptz[]) AS at) used
WHERE t.id = used.id
  AND t.id IN (SELECT l.id FROM tokens l WHERE l.id = ANY (@ids::uuid[]) FOR NO KEY UPDATE SKIP LOCKED);
