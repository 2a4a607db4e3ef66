-- +goose Up

-- A group's name starts with "group:", and a workload's with "trust:".
CREATE TYPE principal_kind AS ENUM ('service', 'person', 'group', 'workload');

ALTER TABLE principals
    ADD kind principal_kind NOT NULL DEFAULT 'service',
    -- Whose admins manage it.
    ADD namespace_id uuid REFERENCES namespaces ON DELETE SET NULL,
    -- An admin of the instance has disabled it, which those of its namespace cannot undo.
    ADD disabled_by_instance boolean NOT NULL DEFAULT false;
CREATE INDEX principals_namespace ON principals (namespace_id) WHERE namespace_id IS NOT NULL;
CREATE TRIGGER renamed AFTER UPDATE OF name ON principals
FOR EACH ROW WHEN (OLD.name <> NEW.name) EXECUTE FUNCTION record_change('access');

CREATE TABLE people (
    principal_id uuid PRIMARY KEY REFERENCES principals ON DELETE CASCADE,
    issuer text NOT NULL,
    subject text NOT NULL,
    -- In lower case. It only keeps a second account from passing for this one.
    email text UNIQUE,
    -- Spelled as the groups' principals are.
    groups text[] COLLATE "C" NOT NULL,
    -- Encrypted. Empty while suspended.
    refresh_token bytea NOT NULL,
    -- When the provider was last asked, and since when it has not answered.
    checked_at timestamptz NOT NULL,
    unanswered_since timestamptz,
    -- A refresh token may work only once, so one replica at a time uses it.
    claimed_until timestamptz,
    suspension text NOT NULL DEFAULT '',
    UNIQUE (issuer, subject)
);
CREATE TRIGGER changed AFTER UPDATE ON people FOR EACH ROW
WHEN ((OLD.groups, OLD.suspension, OLD.unanswered_since) IS DISTINCT FROM (NEW.groups, NEW.suspension, NEW.unanswered_since))
EXECUTE FUNCTION record_change('access');

-- A session with a parent acts as that token. Signing out ends a session or a login.
CREATE TYPE token_kind AS ENUM ('plain', 'session', 'login');

ALTER TABLE tokens
    ADD kind token_kind NOT NULL DEFAULT 'plain',
    -- Its own grants count only as far as its principal has them.
    ADD capped boolean NOT NULL DEFAULT false,
    -- It has no role outside this namespace.
    ADD namespace_id uuid REFERENCES namespaces ON DELETE CASCADE,
    -- Who may know its secret.
    ADD creator_id uuid REFERENCES principals ON DELETE SET NULL,
    -- The token that rotated itself into this one. Revoking that revokes this too.
    ADD replaces_id uuid REFERENCES tokens ON DELETE SET NULL;
CREATE INDEX tokens_replaces ON tokens (replaces_id) WHERE replaces_id IS NOT NULL;
CREATE INDEX tokens_expiry ON tokens (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX tokens_namespace ON tokens (namespace_id, id) WHERE namespace_id IS NOT NULL;
CREATE INDEX tokens_creator ON tokens (creator_id) WHERE creator_id IS NOT NULL;
CREATE TRIGGER narrowed AFTER UPDATE OF scoped ON tokens FOR EACH ROW EXECUTE FUNCTION record_change('access');

-- Approved, and not yet collected. Until then no one knows the token's secret.
CREATE TABLE logins (
    code text PRIMARY KEY,
    token_id uuid NOT NULL UNIQUE REFERENCES tokens ON DELETE CASCADE,
    expires_at timestamptz NOT NULL
);

CREATE TABLE issuers (
    -- With no slash at the end.
    url text COLLATE "C" PRIMARY KEY,
    authorities text NOT NULL DEFAULT '',
    keys text NOT NULL DEFAULT ''
);
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON issuers
FOR EACH ROW EXECUTE FUNCTION record_change('access');

-- A rule's name, namespace and grants are those of its principal.
CREATE TABLE trust_rules (
    principal_id uuid PRIMARY KEY REFERENCES principals ON DELETE CASCADE,
    issuer text COLLATE "C" NOT NULL REFERENCES issuers,
    audience text NOT NULL,
    creator_id uuid REFERENCES principals ON DELETE SET NULL,
    claims text[] NOT NULL,
    patterns text[] NOT NULL CHECK (cardinality(patterns) = cardinality(claims))
);
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON trust_rules
FOR EACH ROW EXECUTE FUNCTION record_change('access');

-- What ID tokens were exchanged for. The rules judge the claims anew, so a change to them holds at once.
CREATE TABLE job_tokens (
    secret_hash bytea PRIMARY KEY,
    issuer text COLLATE "C" NOT NULL REFERENCES issuers ON DELETE CASCADE,
    claims bytea NOT NULL,
    expires_at timestamptz NOT NULL
);

ALTER TABLE audit_events ADD job text NOT NULL DEFAULT '';

-- Each principal's own grants, and each person's through a group.
CREATE VIEW principal_grants AS
SELECT g.principal_id, g.role, g.scope, ''::text AS via FROM live_grants g
UNION ALL
SELECT m.principal_id, g.role, g.scope, p.name::text
FROM people m JOIN principals p ON p.name = ANY (m.groups) JOIN live_grants g ON g.principal_id = p.id;

CREATE VIEW live_token_grants AS
SELECT g.token_id, g.role, (coalesce(n.name, '*') || coalesce('/' || r.name, ''))::text AS scope
FROM token_grants g
LEFT JOIN namespaces n ON n.id = g.namespace_id
LEFT JOIN repositories r ON r.id = g.repository_id
WHERE n.deleted_at IS NULL AND r.deleted_at IS NULL;

-- All that decides what a token may do. A grant is spelled "ROLE:SCOPE", with the role's number.
CREATE VIEW token_details AS
SELECT t.id, t.principal_id, t.kind, t.description, t.bootstrap, t.scoped, t.capped, t.parent_id, t.namespace_id, t.creator_id,
       t.created_at, t.expires_at, t.revoked_at, t.last_used_at,
       p.name AS principal, p.kind AS principal_kind, p.disabled_at,
       coalesce((SELECT n.name FROM namespaces n WHERE n.id = t.namespace_id AND n.deleted_at IS NULL), '')::text AS namespace,
       ARRAY(SELECT g.role || ':' || g.scope FROM live_token_grants g WHERE g.token_id = t.id)::text[] AS own_grants,
       ARRAY(SELECT g.role || ':' || g.scope FROM principal_grants g WHERE g.principal_id = p.id)::text[] AS principal_grants
FROM tokens t JOIN principals p ON p.id = t.principal_id;
