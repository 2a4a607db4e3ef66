-- name: CreatePrincipal :one
INSERT INTO principals (name, kind, namespace_id, created_at) VALUES (@name, @kind, @namespace_id, @now)
ON CONFLICT (name) DO NOTHING
RETURNING id;

-- A principal's row lock orders the making of its tokens with the loss of its rights.
-- name: LockPrincipal :one
SELECT sqlc.embed(p), coalesce((SELECT n.name FROM namespaces n WHERE n.id = p.namespace_id), '')::text AS namespace
FROM principals p WHERE p.name = @name FOR NO KEY UPDATE;

-- name: ListPrincipals :many
SELECT p.name, p.kind, p.disabled_at, coalesce(n.name, '')::text AS namespace, m.email, m.groups, m.checked_at, m.suspension,
       ARRAY(SELECT g.role || ':' || g.scope FROM principal_grants g WHERE g.principal_id = p.id)::text[] AS grants
FROM principals p
LEFT JOIN namespaces n ON n.id = p.namespace_id
LEFT JOIN people m ON m.principal_id = p.id
WHERE p.name > @after AND p.kind IN ('service', 'person') AND (@namespace::text = '' OR n.name = @namespace)
ORDER BY p.name LIMIT @max_rows;

-- name: SetPrincipalDisabled :exec
UPDATE principals SET disabled_at = @disabled_at, disabled_by_instance = @by_instance WHERE id = @id;

-- ListPrincipalsKnownTo returns a principal, those that it has made tokens for, and theirs.
-- name: ListPrincipalsKnownTo :many
WITH RECURSIVE known AS (
    SELECT @id::uuid AS id
    UNION
    SELECT t.principal_id FROM known JOIN tokens t ON t.creator_id = known.id
)
SELECT known.id FROM known;

-- name: RenamePrincipal :exec
WITH unlabelled AS (UPDATE people m SET email = NULL WHERE m.principal_id = @id)
UPDATE principals p SET name = @name WHERE p.id = @id;

-- name: DeletePrincipal :exec
DELETE FROM principals WHERE id = @id;

-- ReleasePrincipals ends a deleted namespace's rules, tokens and hold on service principals.
-- name: ReleasePrincipals :exec
WITH rules AS (
    DELETE FROM principals r WHERE r.namespace_id = @namespace_id::uuid AND r.kind = 'workload'
), ended AS (
    DELETE FROM tokens t WHERE t.namespace_id = @namespace_id::uuid
)
UPDATE principals p SET namespace_id = NULL WHERE p.namespace_id = @namespace_id::uuid AND p.kind = 'service';

-- HasRightsElsewhere counts grants on repositories in the trash too, which a restore brings back.
-- name: HasRightsElsewhere :one
SELECT (EXISTS (SELECT FROM grants g WHERE g.principal_id = @id AND g.namespace_id IS DISTINCT FROM @namespace_id::uuid)
    OR EXISTS (SELECT FROM tokens t JOIN token_grants k ON k.token_id = t.id
               WHERE t.principal_id = @id AND t.revoked_at IS NULL AND k.namespace_id IS DISTINCT FROM @namespace_id::uuid))::boolean;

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

-- name: RemoveGrant :one
DELETE FROM grants
WHERE principal_id = @principal_id
  AND namespace_id IS NOT DISTINCT FROM @namespace_id AND repository_id IS NOT DISTINCT FROM @repository_id
RETURNING role;

-- name: RemoveAllGrants :one
WITH removed AS (DELETE FROM grants WHERE principal_id = @principal_id RETURNING role)
SELECT count(*) FROM removed;

-- ListGrants shows the grants that overlap one of @scopes, and all of the principal @own.
-- name: ListGrants :many
WITH held AS (
    SELECT g.principal_id, g.role, g.scope, g.via FROM principal_grants g
    UNION ALL
    SELECT t.principal_id, g.role, g.scope, 'token:' || t.id
    FROM tokens t JOIN live_token_grants g ON g.token_id = t.id
    WHERE NOT t.capped AND t.revoked_at IS NULL AND (t.expires_at IS NULL OR t.expires_at > @now::timestamptz)
), named AS (
    SELECT p.name, h.role, h.scope, h.via, (p.disabled_at IS NOT NULL OR coalesce(m.suspension, '') <> '')::boolean AS inactive,
           ((h.scope || ' ' || p.name || ' ' || h.via) COLLATE "C")::text AS position
    FROM held h JOIN principals p ON p.id = h.principal_id LEFT JOIN people m ON m.principal_id = p.id
    WHERE (@principal::text = '' OR @principal::text IN (p.name, h.via))
      AND (p.id = @own::uuid OR EXISTS (
          SELECT FROM unnest(@scopes::text[]) AS wanted
          WHERE wanted IN ('*', h.scope, split_part(h.scope, '/', 1)) OR h.scope IN ('*', split_part(wanted, '/', 1))))
)
SELECT * FROM named WHERE named.position > @after::text ORDER BY named.position LIMIT @max_rows;
