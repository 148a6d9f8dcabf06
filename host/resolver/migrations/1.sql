-- Each start's and turn's one decision. It is stored before it is signed, and never changes.
CREATE TABLE celln_authz_decisions (
    cluster_id TEXT NOT NULL,
    run_uid TEXT NOT NULL,
    turn_id TEXT NOT NULL, -- empty for a start
    decision TEXT NOT NULL, -- canonical
    read_set TEXT NOT NULL, -- JSON: [kind, namespace, name, uid, generation, digest] for each object
    operation TEXT NOT NULL, -- what admission's prepare takes, with the payload and the persona
    PRIMARY KEY (cluster_id, run_uid, turn_id)
);
