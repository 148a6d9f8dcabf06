-- One budget for each run, whatever budget ID a decision names.
CREATE TABLE celln_authz_starts (
    cluster_id TEXT NOT NULL,
    namespace_uid TEXT NOT NULL,
    run_uid TEXT NOT NULL,
    budget_id TEXT NOT NULL,
    decision TEXT, -- canonical; null for a run that was closed and never registered
    PRIMARY KEY (cluster_id, namespace_uid, run_uid)
);

CREATE TABLE celln_authz_runs (
    budget_id TEXT NOT NULL,
    identity TEXT NOT NULL, -- a digest of the cluster, the run and its incarnation
    namespace TEXT NOT NULL,
    run_name TEXT NOT NULL,
    run_uid TEXT NOT NULL,
    start_digest TEXT,
    max_turns BIGINT NOT NULL,
    turns BIGINT NOT NULL,
    deadline BIGINT NOT NULL,
    cap_requests BIGINT NOT NULL,
    cap_tokens BIGINT NOT NULL,
    reserved_requests BIGINT NOT NULL,
    reserved_tokens BIGINT NOT NULL,
    observed_requests BIGINT NOT NULL,
    observed_tokens BIGINT NOT NULL,
    fenced_at BIGINT,
    PRIMARY KEY (budget_id)
);

CREATE TABLE celln_authz_turns (
    budget_id TEXT NOT NULL,
    turn_key TEXT NOT NULL,
    decision_digest TEXT, -- null for a turn that was closed and never registered
    connection_name TEXT NOT NULL,
    endpoint TEXT NOT NULL,
    deadline BIGINT NOT NULL,
    cap_requests BIGINT NOT NULL,
    cap_tokens BIGINT NOT NULL,
    reserved_requests BIGINT NOT NULL,
    reserved_tokens BIGINT NOT NULL,
    observed_requests BIGINT NOT NULL,
    observed_tokens BIGINT NOT NULL,
    fenced_at BIGINT,
    PRIMARY KEY (budget_id, turn_key)
);

CREATE TABLE celln_authz_reservations (
    budget_id TEXT NOT NULL,
    turn_key TEXT NOT NULL,
    request_id TEXT NOT NULL,
    request_digest TEXT NOT NULL,
    reserved_tokens BIGINT NOT NULL,
    deadline BIGINT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('in_flight', 'terminal', 'uncertain')),
    outcome TEXT,
    observed_tokens BIGINT,
    provider_attempted BIGINT NOT NULL,
    PRIMARY KEY (budget_id, turn_key, request_id)
);

CREATE INDEX celln_authz_in_flight ON celln_authz_reservations (deadline) WHERE state = 'in_flight';
