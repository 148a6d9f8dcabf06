-- What was prepared. It grants nothing.
CREATE TABLE celln_authz_operations (
    id TEXT NOT NULL,
    cluster_id TEXT NOT NULL,
    namespace_uid TEXT NOT NULL,
    run_uid TEXT NOT NULL,
    turn_id TEXT NOT NULL, -- empty for a start
    incarnation TEXT,
    owner TEXT NOT NULL,
    body_digest TEXT NOT NULL,
    decision_digest TEXT NOT NULL,
    closure_hash TEXT NOT NULL,
    admission_deadline BIGINT NOT NULL,
    parent_deadline BIGINT NOT NULL,
    max_turns BIGINT NOT NULL,
    idle_since BIGINT, -- when its window closes, or its teardown was confirmed; else null
    has_entry BIGINT NOT NULL, -- so that an entry that is lost cannot pass for one never made
    PRIMARY KEY (id)
);

CREATE INDEX celln_authz_idle ON celln_authz_operations (idle_since) WHERE idle_since IS NOT NULL;

CREATE TABLE celln_authz_materials (
    id TEXT NOT NULL,
    decision TEXT NOT NULL,
    body TEXT, -- with the payload and the persona; null once erased
    PRIMARY KEY (id)
);

-- One entry for each start and turn of a run, whatever decision or incarnation it came with.
CREATE TABLE celln_authz_journal (
    cluster_id TEXT NOT NULL,
    namespace_uid TEXT NOT NULL,
    run_uid TEXT NOT NULL,
    turn_id TEXT NOT NULL,
    operation_id TEXT NOT NULL,
    parent_id TEXT,
    output_bytes BIGINT NOT NULL,
    recorded_at BIGINT NOT NULL,
    progress TEXT NOT NULL,
    outcome TEXT,
    reason TEXT,
    lost_at BIGINT,
    fenced_at BIGINT,
    confirmed_at BIGINT,
    turns BIGINT NOT NULL,
    active_turn TEXT,
    PRIMARY KEY (cluster_id, namespace_uid, run_uid, turn_id)
);

CREATE INDEX celln_authz_unconfirmed ON celln_authz_journal (operation_id) WHERE confirmed_at IS NULL;

CREATE TABLE celln_authz_results (
    id TEXT NOT NULL,
    evidence TEXT NOT NULL, -- JSON
    output TEXT, -- a JSON string; null if there was none, or once erased
    PRIMARY KEY (id)
);
