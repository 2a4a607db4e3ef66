-- +goose Up

-- Who moved a row to the trash, and in which run of retention. Both are unset for what
-- an earlier release deleted, and once a row has left the trash.
-- A run is the id of a task, and outlives that task's row.
ALTER TABLE repositories ADD COLUMN deleted_by text NOT NULL DEFAULT '';
ALTER TABLE packages ADD COLUMN deleted_by text NOT NULL DEFAULT '';
ALTER TABLE versions ADD COLUMN deleted_by text NOT NULL DEFAULT '', ADD COLUMN retention_run uuid;
ALTER TABLE files ADD COLUMN deleted_by text NOT NULL DEFAULT '', ADD COLUMN retention_run uuid;
ALTER TABLE trashed_tags ADD COLUMN deleted_by text NOT NULL DEFAULT '';
