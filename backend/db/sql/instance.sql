-- name: LockInstance :one
SELECT * FROM instance FOR UPDATE;

-- GetInstallation adds what tells this database from a logical copy of it.
-- name: GetInstallation :one
SELECT id, heartbeat, deletion_paused_at,
       concat((SELECT system_identifier FROM pg_control_system()), '/',
              (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database()), '/',
              'instance'::regclass::oid)::text AS database
FROM instance;

-- name: RaiseHeartbeat :one
UPDATE instance SET heartbeat = greatest(heartbeat, @at_least) + 1 RETURNING heartbeat;

-- name: SetDeletionPaused :exec
UPDATE instance SET deletion_paused_at = @paused_at;

-- name: MarkBootstrapped :exec
UPDATE instance SET bootstrapped_at = @now::timestamptz;

-- name: SetConfiguredTokenHash :exec
UPDATE instance SET configured_token_hash = @hash;

-- name: GetOldestReleaseSchema :one
SELECT oldest_release_schema FROM instance;

-- name: GetSigningKey :one
SELECT private_key FROM signing_key;
