//! Exports the WIT interface. Every rule is in `celln-authz-rules`, and this crate only holds an instance's state.

use std::cell::RefCell;

use celln_authz_rules as rules;
use rules::api::*;

thread_local! {
    static VERIFIER: RefCell<rules::Verifier> = RefCell::default();
    static SIGNED: rules::SignedDescriptors = rules::SignedDescriptors::default();
}

struct Component;

rules::bindings::export!(Component with_types_in rules::bindings);

impl Guest for Component {
    fn canonicalize(json: Vec<u8>) -> Result<Canonical, Failure> {
        rules::canonicalize(&json)
    }

    fn request_digest(
        operation: String,
        run_uid: String,
        parent: Option<Parent>,
        payload: String,
    ) -> Result<String, Failure> {
        rules::request_digest(&operation, &run_uid, parent.as_ref(), &payload)
    }

    fn check_decision(decision: Vec<u8>) -> Result<Decision, Failure> {
        rules::check_decision(&decision)
    }

    fn check_keys(keys: Vec<u8>) -> Result<Vec<PublicKey>, Failure> {
        rules::check_keys(&keys)
    }

    fn verify(
        keys: Vec<u8>,
        credential: Vec<u8>,
        decision: Vec<u8>,
        context: Context,
    ) -> Result<Permit, Failure> {
        VERIFIER.with_borrow_mut(|verifier| verifier.verify(&keys, credential, decision, &context))
    }

    fn check_signature(keys: Vec<u8>, credential: Vec<u8>) -> Result<String, Failure> {
        VERIFIER.with_borrow_mut(|verifier| verifier.check_signature(&keys, &credential))
    }

    fn take_turn(max_turns: i64, turns: i64) -> Result<i64, Failure> {
        rules::take_turn(max_turns, turns)
    }

    fn set_caching(enabled: bool) -> Result<(), Failure> {
        VERIFIER.with_borrow_mut(|verifier| verifier.set_caching(enabled));
        Ok(())
    }

    fn outline_policy(policy: Vec<u8>) -> Result<Vec<u8>, Failure> {
        rules::outline_policy(&policy)
    }

    fn relevant_policies(namespace: Vec<u8>, outlines: Vec<Vec<u8>>) -> Result<Vec<u32>, Failure> {
        rules::relevant_policies(&namespace, &outlines)
    }

    fn read_quotas(documents: Vec<Vec<u8>>) -> Result<QuotaBook, Failure> {
        rules::read_quotas(&documents)
    }

    fn select_quotas(
        documents: Vec<Vec<u8>>,
        namespaces: Vec<Vec<Label>>,
    ) -> Result<Vec<Vec<u32>>, Failure> {
        rules::select_quotas(&documents, &namespaces)
    }

    fn worst_case(
        call: CallSize,
        price: Option<Price>,
        quotas: Vec<Quota>,
    ) -> Result<Quantities, Failure> {
        rules::worst_case(call, price.as_ref(), &quotas)
    }

    fn hold_quotas(
        quotas: Vec<Quota>,
        accounts: Accounts,
        worst_case: Quantities,
        now: i64,
    ) -> Result<Hold, Failure> {
        rules::hold_quotas(&quotas, accounts, worst_case, now)
    }

    fn price_usage(
        worst_case: Quantities,
        price: Option<Price>,
        usage: Usage,
    ) -> Result<Quantities, Failure> {
        Ok(rules::price_usage(worst_case, price.as_ref(), usage))
    }

    fn settle_quotas(
        accounts: Accounts,
        worst_case: Quantities,
        charge: Quantities,
        held_at: i64,
    ) -> Result<Accounts, Failure> {
        rules::settle_quotas(accounts, worst_case, charge, held_at)
    }

    fn quota_states(
        quotas: Vec<Quota>,
        accounts: Accounts,
        now: i64,
    ) -> Result<Vec<QuotaState>, Failure> {
        rules::quota_states(&quotas, accounts, now)
    }

    fn inspect(credential: Vec<u8>) -> Result<Unverified, Failure> {
        rules::inspect(&credential)
    }

    fn signing_input(decision: Vec<u8>, request: CredentialRequest) -> Result<String, Failure> {
        rules::signing_input(&decision, &request)
    }

    fn recheck(decision: Vec<u8>, live: LivePolicy) -> Result<(), Failure> {
        rules::recheck(&decision, &live)
    }

    fn reserve(reservation: Reservation) -> Result<Charge, Failure> {
        rules::reserve(&reservation)
    }

    fn pin_route(
        request: PinRequest,
        connection: Option<Vec<u8>>,
        secret: Option<KeySecret>,
    ) -> Result<Pin, Failure> {
        rules::pin_route(&request, connection.as_deref(), secret.as_ref())
    }

    fn check_route(decision: Decision, live: LiveRoute) -> Result<Connection, Failure> {
        rules::check_route(&decision, &live)
    }

    fn check_follow_up(start: Vec<u8>, decision: Vec<u8>) -> Result<(), Failure> {
        rules::check_follow_up(&start, &decision)
    }

    fn check_model_answer(
        json: Vec<u8>,
        protocol: Protocol,
        reserved_tokens: u64,
    ) -> Result<ModelAnswer, Failure> {
        rules::check_model_answer(&json, protocol, reserved_tokens)
    }

    fn check_model_request(json: Vec<u8>, body_rules: BodyRules) -> Result<ModelRequest, Failure> {
        rules::check_model_request(&json, &body_rules)
    }

    fn check_destination(destination: Destination) -> Result<(), Failure> {
        rules::check_destination(&destination)
    }

    fn resolve(
        cluster: Cluster,
        requests: Vec<Request>,
        dialect: Dialect,
    ) -> Result<Vec<Answer>, Mistake> {
        rules::resolve(&cluster, &requests, dialect)
    }

    fn revalidate(saved: Saved, fresh: Saved) -> Result<(), Failure> {
        rules::revalidate(&saved, &fresh)
    }

    fn access_decision(decision: Vec<u8>, operation: String, now: i64) -> Result<String, Failure> {
        rules::access_decision(&decision, &operation, now)
    }

    fn survey_objects(objects: Vec<Vec<u8>>, dialect: Dialect) -> Result<Survey, Mistake> {
        rules::survey_objects(&objects, dialect)
    }

    fn effective(
        objects: Vec<Vec<u8>>,
        scopes: Vec<Scope>,
        detail: Detail,
        dialect: Dialect,
    ) -> Result<Vec<Permissions>, Mistake> {
        rules::effective(&objects, &scopes, detail, dialect)
    }

    fn classify_origins(
        routes: Vec<OpenRoute>,
        origins: Vec<String>,
    ) -> Result<OriginVerdicts, Mistake> {
        rules::classify_origins(&routes, &origins)
    }

    fn check_prepared(body: Vec<u8>, cluster_id: String) -> Result<Prepared, Failure> {
        rules::check_prepared(&body, &cluster_id)
    }

    fn check_turn(parent: Vec<u8>, body: Vec<u8>) -> Result<(), Failure> {
        rules::check_turn(&parent, &body)
    }

    fn check_access(stored: Vec<u8>, decision: Vec<u8>) -> Result<(), Failure> {
        rules::check_access(&stored, &decision)
    }

    fn check_closure_policy(policy: Vec<u8>) -> Result<(), Failure> {
        rules::check_closure_policy(&policy)
    }

    fn check_work(
        body: Vec<u8>,
        now: i64,
        ceilings: Vec<Ceiling>,
        dialect: Dialect,
    ) -> Result<EffectiveLimits, Failure> {
        rules::check_work(&body, now, &ceilings, dialect)
    }

    fn check_start(
        body: Vec<u8>,
        host: Host,
        dialect: Dialect,
    ) -> Result<EffectiveLimits, Failure> {
        SIGNED.with(|signed| rules::check_start(&body, &host, dialect, signed))
    }

    fn interface_digest() -> String {
        rules::INTERFACE_DIGEST.into()
    }
}
