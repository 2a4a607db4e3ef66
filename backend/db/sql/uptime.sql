-- name: LockUptime :one
SELECT seen_at, database FROM uptime FOR UPDATE;

-- name: SetUptime :exec
UPDATE uptime SET seen_at = @now::timestamptz, database = @database;

-- name: RaiseUptime :exec
UPDATE uptime SET seen_at = greatest(seen_at, @now::timestamptz);

-- name: AddDowntime :exec
INSERT INTO downtimes (began_at, ended_at) VALUES (@began_at, @ended_at) ON CONFLICT DO NOTHING;

-- name: ListDowntimes :many
SELECT * FROM downtimes ORDER BY ended_at;

-- name: RestartRetentionIntervals :exec
UPDATE retention_policies SET settled_at = @now;
