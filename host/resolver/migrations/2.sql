-- When the run's retention began or will begin. It is null once `operation` has lost its task and persona.
-- A row of version 1 gets 0, and the first sweep replaces that with the deadline in its decision.
ALTER TABLE celln_authz_decisions ADD COLUMN retained_from BIGINT DEFAULT 0;

-- When the first cleanup credential for the whole run was signed.
ALTER TABLE celln_authz_decisions ADD COLUMN cleanup_at BIGINT;

CREATE INDEX celln_authz_retained ON celln_authz_decisions (retained_from) WHERE retained_from IS NOT NULL;
