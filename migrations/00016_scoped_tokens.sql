-- +goose Up

ALTER TABLE tokens
    -- It has the rows of token_grants, and not its principal's grants.
    ADD COLUMN scoped boolean NOT NULL DEFAULT false,
    -- The token that made it, and that it is revoked with.
    ADD COLUMN parent_id uuid REFERENCES tokens ON DELETE CASCADE;
CREATE INDEX tokens_parent ON tokens (parent_id) WHERE parent_id IS NOT NULL;

CREATE TABLE token_grants (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    token_id uuid NOT NULL REFERENCES tokens ON DELETE CASCADE,
    namespace_id uuid REFERENCES namespaces ON DELETE CASCADE,
    repository_id uuid REFERENCES repositories ON DELETE CASCADE,
    role integer NOT NULL,
    UNIQUE NULLS NOT DISTINCT (token_id, namespace_id, repository_id)
);
CREATE TRIGGER changed AFTER UPDATE OR DELETE ON token_grants
FOR EACH ROW EXECUTE FUNCTION record_change('access');
