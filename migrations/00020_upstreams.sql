-- +goose Up

-- Release 0.1 cached a file as it came, even inside a Content-Encoding. Only its rows have true.
ALTER TABLE files ADD may_be_encoded boolean NOT NULL DEFAULT true;
ALTER TABLE files ALTER may_be_encoded SET DEFAULT false;

CREATE OR REPLACE VIEW file_details AS
SELECT f.namespace_id, f.repository_id, f.package_id, f.id, f.version_id, f.name, f.sha256,
       f.media_type, f.build_group, f.metadata, f.counts_as_download, f.outlives_version, f.created_at,
       b.size, b.sha512, b.sha1, b.md5, b.object, b.damaged_at, f.modified_at, f.checked_at, f.pinned, f.may_be_encoded
FROM files f
JOIN blobs b ON b.namespace_id = f.namespace_id AND b.sha256 = f.sha256
WHERE f.deleted_at IS NULL;

-- A cached version that came with no date has that of its caching, until a shim finds a better one.
ALTER TABLE versions ADD undated boolean NOT NULL DEFAULT false;

ALTER TABLE upstream_health
    -- The request that showed the problem, for the next check to repeat. Empty for the check's own.
    ADD retry_url text NOT NULL DEFAULT '',
    -- If it got a document that could not be read: what a good one is, and the bytes that its format refused.
    ADD wants_json boolean NOT NULL DEFAULT false,
    ADD wanted_texts text[],
    ADD refused_sha256 bytea,
    -- When it last answered a client's request, and a URL that it had.
    ADD served_at timestamptz,
    ADD served_url text NOT NULL DEFAULT '',
    -- The last failure, which stays after a recovery.
    ADD failed_at timestamptz,
    ADD failure text NOT NULL DEFAULT '';

-- Which of an upstream's breakers it is.
ALTER TABLE breaker_transitions ADD circuit text NOT NULL DEFAULT '';

-- What virtual repositories sign hosted versions with. A UUID is the one source of strong random bytes.
CREATE TABLE signing_key (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    private_key bytea NOT NULL
);
INSERT INTO signing_key (private_key) VALUES (sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())));
