-- Version 2 adds quotas, usage and stops. Money is in millionths of the currency, and times are Unix seconds.

ALTER TABLE celln_authz_runs ADD COLUMN model TEXT NOT NULL DEFAULT '';
ALTER TABLE celln_authz_runs ADD COLUMN started_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE celln_authz_runs ADD COLUMN spent_requests BIGINT NOT NULL DEFAULT 0;
ALTER TABLE celln_authz_runs ADD COLUMN spent_input_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE celln_authz_runs ADD COLUMN spent_output_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE celln_authz_runs ADD COLUMN spent_cost BIGINT NOT NULL DEFAULT 0;
ALTER TABLE celln_authz_runs ADD COLUMN held_requests BIGINT NOT NULL DEFAULT 0;
ALTER TABLE celln_authz_runs ADD COLUMN held_input_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE celln_authz_runs ADD COLUMN held_output_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE celln_authz_runs ADD COLUMN held_cost BIGINT NOT NULL DEFAULT 0;

CREATE INDEX celln_authz_run_deadlines ON celln_authz_runs (deadline);

-- PostgreSQL cannot read JSON that holds an escaped NUL, and neither of these two members has one.
UPDATE celln_authz_runs SET
    model = started.model,
    started_at = started.issued_at,
    spent_requests = reserved_requests,
    spent_output_tokens = reserved_tokens
FROM (
    SELECT budget_id AS id,
        json(replace(decision, '\u0000', '\u0020')) -> 'route' ->> 'model' AS model,
        CAST(json(replace(decision, '\u0000', '\u0020')) -> 'windows' ->> 'issuedAt' AS BIGINT) AS issued_at
    FROM celln_authz_starts WHERE decision IS NOT NULL
) AS started
WHERE started.id = budget_id;

ALTER TABLE celln_authz_reservations ADD COLUMN held_at BIGINT; -- null for a call of version 1, which holds nothing
ALTER TABLE celln_authz_reservations ADD COLUMN held_input_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE celln_authz_reservations ADD COLUMN shared_pools TEXT NOT NULL DEFAULT ''; -- names, with spaces between
ALTER TABLE celln_authz_reservations ADD COLUMN currency TEXT; -- null if the model had no price
ALTER TABLE celln_authz_reservations ADD COLUMN cost BIGINT NOT NULL DEFAULT 0; -- held, and then charged
ALTER TABLE celln_authz_reservations ADD COLUMN input_tokens BIGINT; -- null if unknown
ALTER TABLE celln_authz_reservations ADD COLUMN cached_input_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE celln_authz_reservations ADD COLUMN did_no_work BIGINT NOT NULL DEFAULT 0;

-- What a namespace or a shared quota has spent and holds, in the day, week and month of its latest hold.
CREATE TABLE celln_authz_pools (
    scope TEXT NOT NULL, -- namespace or all
    name TEXT NOT NULL, -- of the namespace, or of the quota
    labels TEXT NOT NULL, -- a namespace's, as JSON, at its latest call
    latest BIGINT NOT NULL,
    day_spent_requests BIGINT NOT NULL,
    day_spent_input_tokens BIGINT NOT NULL,
    day_spent_output_tokens BIGINT NOT NULL,
    day_spent_cost BIGINT NOT NULL,
    day_held_requests BIGINT NOT NULL,
    day_held_input_tokens BIGINT NOT NULL,
    day_held_output_tokens BIGINT NOT NULL,
    day_held_cost BIGINT NOT NULL,
    week_spent_requests BIGINT NOT NULL,
    week_spent_input_tokens BIGINT NOT NULL,
    week_spent_output_tokens BIGINT NOT NULL,
    week_spent_cost BIGINT NOT NULL,
    week_held_requests BIGINT NOT NULL,
    week_held_input_tokens BIGINT NOT NULL,
    week_held_output_tokens BIGINT NOT NULL,
    week_held_cost BIGINT NOT NULL,
    month_spent_requests BIGINT NOT NULL,
    month_spent_input_tokens BIGINT NOT NULL,
    month_spent_output_tokens BIGINT NOT NULL,
    month_spent_cost BIGINT NOT NULL,
    month_held_requests BIGINT NOT NULL,
    month_held_input_tokens BIGINT NOT NULL,
    month_held_output_tokens BIGINT NOT NULL,
    month_held_cost BIGINT NOT NULL,
    PRIMARY KEY (scope, name)
);

-- The totals of a run's calls that were held on one day and have ended. They outlive pruning.
CREATE TABLE celln_authz_usage (
    budget_id TEXT NOT NULL,
    day TEXT NOT NULL, -- the number of days since 1970
    namespace TEXT NOT NULL,
    run_name TEXT NOT NULL,
    run_uid TEXT NOT NULL,
    model TEXT NOT NULL,
    first_at BIGINT NOT NULL,
    last_at BIGINT NOT NULL,
    currency TEXT,
    requests BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    cached_input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    estimated_cost BIGINT NOT NULL,
    unknown_input_requests BIGINT NOT NULL,
    unknown_output_requests BIGINT NOT NULL,
    unpriced_requests BIGINT NOT NULL,
    PRIMARY KEY (budget_id, day)
);

-- Version 1 kept no time for a call, so its turn's deadline stands in.
INSERT INTO celln_authz_usage
SELECT calls.budget_id, CAST(calls.deadline / 86400 AS TEXT), namespace, run_name, run_uid, model,
    min(calls.deadline), max(calls.deadline), NULL, count(*), 0, 0,
    sum(CASE WHEN calls.observed_tokens > 4294967295 THEN 4294967295 ELSE coalesce(calls.observed_tokens, 0) END),
    0, 0, count(*), count(*) - count(calls.observed_tokens), count(*)
FROM celln_authz_reservations calls JOIN celln_authz_runs runs ON runs.budget_id = calls.budget_id
WHERE state <> 'in_flight'
GROUP BY calls.budget_id, calls.deadline / 86400, namespace, run_name, run_uid, model;

-- The latest stop of each run, each namespace and everything.
CREATE TABLE celln_authz_stops (
    scope TEXT NOT NULL, -- run, namespace or all
    name TEXT NOT NULL, -- a run's UID, a namespace's name, or empty
    why TEXT NOT NULL,
    stopped_at BIGINT NOT NULL,
    resumed_at BIGINT,
    PRIMARY KEY (scope, name)
);

CREATE INDEX celln_authz_stopped ON celln_authz_stops (stopped_at) WHERE resumed_at IS NULL;
