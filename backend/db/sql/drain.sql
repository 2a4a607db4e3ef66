-- UndrainedScopes finds the scopes with a tail, or with no history for today yet.
-- name: UndrainedScopes :many
SELECT j.namespace_id, j.scope_id FROM usage_journal j
UNION
SELECT s.namespace_id, s.scope_id FROM usage_statistics s WHERE s.opened_day < utc_day(@now);

-- name: ScopesOfNamespace :many
SELECT scope_id FROM usage_statistics WHERE namespace_id = @namespace_id;

-- name: HighestAppliedBatch :one
SELECT coalesce(max(s.applied_batch), 0)::bigint FROM usage_statistics s
WHERE (s.namespace_id, s.scope_id) IN (SELECT unnest(@namespace_ids::uuid[]), unnest(@scope_ids::uuid[]));

-- LockStatistics returns each row as it is once locked.
-- name: LockStatistics :many
SELECT s.namespace_id, s.scope_id, s.applied_batch FROM usage_statistics s
WHERE (s.namespace_id, s.scope_id) IN (SELECT unnest(@namespace_ids::uuid[]), unnest(@scope_ids::uuid[]))
ORDER BY s.namespace_id, s.scope_id FOR NO KEY UPDATE;

-- OpenDays starts today's history from the statistics. If those were edited, the
-- history follows them from now on, so that their correction restores it too.
-- name: OpenDays :exec
INSERT INTO usage_stored_days AS d (namespace_id, scope_id, day, closing_bytes, byte_seconds)
SELECT s.namespace_id, s.scope_id, utc_day(@now), s.bytes, s.bytes::numeric * 86400 FROM usage_statistics s
WHERE (s.namespace_id, s.scope_id) IN (SELECT unnest(@namespace_ids::uuid[]), unnest(@scope_ids::uuid[]))
ON CONFLICT (namespace_id, scope_id, day)
DO UPDATE SET closing_bytes = excluded.closing_bytes,
              byte_seconds = d.byte_seconds + (excluded.closing_bytes - d.closing_bytes) * seconds_after(@now, d.day)
WHERE d.closing_bytes <> excluded.closing_bytes;

-- FoldJournal adds exactly the rows that it deletes. A range of ids would also
-- cover rows that commit later. It finds them scope by scope, since a join that was
-- planned on an empty journal would read a long one once for each.
-- name: FoldJournal :exec
WITH given AS (
    SELECT unnest(@namespace_ids::uuid[]) AS namespace_id, unnest(@scope_ids::uuid[]) AS scope_id,
           unnest(@applied_batches::bigint[]) AS applied_batch
), taken AS (
    DELETE FROM usage_journal j WHERE j.ctid = ANY (ARRAY(
        SELECT unnest(ARRAY(SELECT k.ctid FROM usage_journal k WHERE k.namespace_id = g.namespace_id AND k.scope_id = g.scope_id))
        FROM given g))
    RETURNING j.namespace_id, j.scope_id, j.versions, j.bytes, j.metadata_bytes, j.downloads, j.egress_bytes, j.at
), stored AS (
    UPDATE usage_stored_days d
    SET closing_bytes = d.closing_bytes + m.bytes, byte_seconds = d.byte_seconds + m.byte_seconds
    FROM (SELECT e.namespace_id, e.scope_id, e.day, sum(t.bytes) AS bytes,
                 sum(t.bytes * seconds_after(least(t.at, @now::timestamptz), e.day)) AS byte_seconds
          FROM taken t
          JOIN usage_stored_days e ON e.namespace_id = t.namespace_id AND e.scope_id = t.scope_id
                                  AND e.day >= utc_day(least(t.at, @now::timestamptz))
          WHERE t.bytes <> 0 GROUP BY e.namespace_id, e.scope_id, e.day) m
    WHERE d.namespace_id = m.namespace_id AND d.scope_id = m.scope_id AND d.day = m.day
), sent AS (
    INSERT INTO usage_traffic_days AS d (namespace_id, scope_id, day, downloads, egress_bytes)
    SELECT t.namespace_id, t.scope_id, utc_day(t.at), sum(t.downloads), sum(t.egress_bytes) FROM taken t
    WHERE t.downloads <> 0 OR t.egress_bytes <> 0 GROUP BY 1, 2, 3
    ON CONFLICT (namespace_id, scope_id, day)
    DO UPDATE SET downloads = d.downloads + excluded.downloads, egress_bytes = d.egress_bytes + excluded.egress_bytes
)
UPDATE usage_statistics s
SET versions = s.versions + coalesce(m.versions, 0), bytes = s.bytes + coalesce(m.bytes, 0),
    downloads = s.downloads + coalesce(m.downloads, 0), egress_bytes = s.egress_bytes + coalesce(m.egress_bytes, 0),
    metadata_bytes = s.metadata_bytes + coalesce(m.metadata_bytes, 0),
    applied_batch = g.applied_batch, opened_day = greatest(s.opened_day, utc_day(@now::timestamptz))
FROM given g
LEFT JOIN (SELECT t.scope_id, sum(t.versions) AS versions, sum(t.bytes) AS bytes, sum(t.downloads) AS downloads,
                  sum(t.egress_bytes) AS egress_bytes, sum(t.metadata_bytes) AS metadata_bytes
           FROM taken t GROUP BY t.scope_id) m ON m.scope_id = g.scope_id
WHERE s.namespace_id = g.namespace_id AND s.scope_id = g.scope_id;

-- name: DropJournalOfGoneScopes :exec
DELETE FROM usage_journal j
WHERE (j.namespace_id, j.scope_id) IN (SELECT unnest(@namespace_ids::uuid[]), unnest(@scope_ids::uuid[]))
  AND NOT EXISTS (SELECT FROM usage_statistics s WHERE s.namespace_id = j.namespace_id AND s.scope_id = j.scope_id);
