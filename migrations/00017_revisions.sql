-- +goose Up

-- One sequence serves all, so that a later repository of the same name has other revisions.
CREATE SEQUENCE repository_revisions;
ALTER TABLE repositories ADD COLUMN revision bigint NOT NULL DEFAULT nextval('repository_revisions');
