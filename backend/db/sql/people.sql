-- name: LockPerson :one
SELECT p.id, p.name, p.disabled_at, m.refresh_token FROM people m JOIN principals p ON p.id = m.principal_id
WHERE m.issuer = @issuer AND m.subject = @subject FOR NO KEY UPDATE OF p;

-- name: FindNamesake :one
SELECT p.name, p.namespace_id FROM principals p LEFT JOIN people m ON m.principal_id = p.id
WHERE lower(p.name) = lower(@name::text) OR m.email = sqlc.narg(email)::text ORDER BY p.name <> @name::text, p.namespace_id NULLS FIRST LIMIT 1;

-- name: CreatePerson :exec
INSERT INTO people (principal_id, issuer, subject, email, groups, refresh_token, checked_at)
VALUES (@principal_id, @issuer, @subject, @email, '{}', '', @now);

-- name: RecordSignIn :exec
UPDATE people SET groups = @groups, refresh_token = coalesce(sqlc.narg(refresh_token)::bytea, refresh_token),
    checked_at = @now, unanswered_since = NULL, claimed_until = NULL, suspension = ''
WHERE principal_id = @principal_id;

-- name: GetPerson :one
SELECT * FROM people WHERE principal_id = @principal_id;

-- name: ClaimPersonCheck :one
UPDATE people SET claimed_until = now() + make_interval(secs => @seconds::integer)
WHERE principal_id = @principal_id AND checked_at = @checked_at AND suspension = '' AND (claimed_until IS NULL OR claimed_until < now())
RETURNING *;

-- RecordPersonCheck changes nothing if the person has signed in, or was offboarded, since the check began.
-- name: RecordPersonCheck :one
UPDATE people SET groups = @groups, refresh_token = @refresh_token, checked_at = @now, unanswered_since = @unanswered_since,
    claimed_until = NULL, suspension = @suspension
WHERE principal_id = @principal_id AND checked_at = @last_checked_at AND suspension = ''
RETURNING principal_id;

-- name: SuspendPerson :exec
UPDATE people SET groups = '{}', refresh_token = '', suspension = @suspension WHERE principal_id = @principal_id;
