-- name: AppendAuditEvent :exec
INSERT INTO audit_events (namespace, repository, actor, action, subject, detail, at, job)
VALUES (@namespace, @repository, @actor, @action, @subject, @detail, @at, @job);

-- name: ListAuditEvents :many
SELECT * FROM audit_events
WHERE id < @before_id AND (@actor::text = '' OR actor = @actor) AND (@subject::text = '' OR subject = @subject)
  AND (@action::text = '' OR @action IN (action, split_part(action, '.', 1))) AND at >= @since AND at < @until
ORDER BY id DESC LIMIT @max_rows;

-- ListAuditEventsOfNamespace is apart so that its plan always uses the namespace.
-- name: ListAuditEventsOfNamespace :many
SELECT * FROM audit_events
WHERE namespace = @namespace AND (@repository::text = '' OR repository = @repository)
  AND id < @before_id AND (@actor::text = '' OR actor = @actor) AND (@subject::text = '' OR subject = @subject)
  AND (@action::text = '' OR @action IN (action, split_part(action, '.', 1))) AND at >= @since AND at < @until
ORDER BY id DESC LIMIT @max_rows;
