//! Compares a model route with the live Kubernetes objects behind it.

use bumpalo::Bump;

use crate::api::{
    self, Check, Decision, Expectation, Failure, Form, KeySecret, Kind, LiveRoute, Pin, PinRequest,
    Reason, Route,
};
use crate::field_error::{
    Checked, FieldError, Verdict, absent, equal, equal_or_null, flag, lists, other_than, present,
};
use crate::json::Value;
use crate::objects::connection::Connection;
use crate::objects::origin::Origin;
use crate::objects::{Meta, Object};

pub fn pin_route(
    request: &PinRequest,
    connection: Option<&[u8]>,
    secret: Option<&KeySecret>,
) -> Result<Pin, Failure> {
    let arena = Bump::new();
    let (connection, _) = usable_connection(connection, &request.connection_spec_sha256, &arena)?;
    let secret = key_secret(&connection.spec, &request.secret_name, &request.secret_key, secret)?;
    Ok(Pin { connection_uid: connection.meta.uid.into(), secret_uid: secret.uid.clone() })
}

pub fn check_route(decision: &Decision, live: &LiveRoute) -> Result<api::Connection, Failure> {
    let arena = Bump::new();
    let route = &decision.route;
    let namespace = parse(live.namespace.as_deref(), Kind::Namespace, &arena)?;
    same_object(namespace.as_ref(), &decision.run.namespace_uid)
        .or_refuse(Check::LiveNamespace, Reason::ModelRouteChanged)?;
    let (connection, origin) =
        usable_connection(live.connection.as_deref(), &route.model_connection_spec_sha256, &arena)?;
    same_route(&connection, &origin, route)
        .or_refuse(Check::LiveConnection, Reason::ModelRouteChanged)?;

    let spec = &connection.spec;
    if let Some(source) = &route.credential_source {
        if !origin.is_https {
            return Err(FieldError::unshown("/credentialSource", Form::Absent)
                .refusal(Check::Destination, Reason::ModelDestinationForbidden));
        }
        let secret =
            key_secret(spec, &source.secret_name, &source.secret_key, live.secret.as_ref())?;
        same_secret(secret, &source.secret_uid, &origin)
            .or_refuse(Check::LiveSecret, Reason::ModelCredentialSourceChanged)?;
        if live.require_key_annotations || secret.owner.is_some() {
            let agent = parse(live.agent.as_deref(), Kind::Agent, &arena)?;
            let owner = same_object(agent.as_ref(), &decision.agent.uid)
                .and_then(|agent| same_owner(secret, key_owner(agent)))
                .or_refuse(Check::KeyOwner, Reason::ModelCredentialSourceChanged)?;
            if live.require_key_annotations {
                check_both_pins(secret, &origin, &owner)
                    .or_refuse(Check::KeyPins, Reason::ModelCredentialSourceChanged)?;
            }
        }
    } else {
        absent("/spec/secretRef", spec.uses_secret())
            .or_refuse(Check::LiveConnection, Reason::ModelRouteChanged)?;
    }
    Ok(api::Connection {
        endpoint: spec.endpoint.into(),
        request_tokens: spec.request_tokens(),
        parameters: Value::Object(spec.parameters.unwrap_or_default()).compact(),
    })
}

fn parse<'a>(
    json: Option<&'a [u8]>,
    kind: Kind,
    arena: &'a Bump,
) -> Result<Option<Meta<'a>>, Failure> {
    json.map(|json| Meta::parse_kind(json, kind, arena)).transpose().or_mistake(kind.name())
}

fn existing<'m, 'a>(meta: Option<&'m Meta<'a>>) -> Result<&'m Meta<'a>, FieldError> {
    let meta = meta.ok_or_else(|| FieldError::unshown("", Form::Present))?;
    absent("/metadata/deletionTimestamp", meta.deleting)?;
    present("/metadata/uid", !meta.uid.is_empty()).map(|()| meta)
}

fn same_object<'m, 'a>(meta: Option<&'m Meta<'a>>, uid: &str) -> Result<&'m Meta<'a>, FieldError> {
    existing(meta).and_then(|meta| equal("/metadata/uid", meta.uid, uid).map(|()| meta))
}

/// Returns the connection and its origin, if its spec has this digest and the resolver would accept it.
fn usable_connection<'a>(
    json: Option<&'a [u8]>,
    spec_digest: &str,
    arena: &'a Bump,
) -> Result<(Object<'a, Connection<'a>>, Origin), Failure> {
    let kind = Kind::ModelConnection;
    let connection = parse(json, kind, arena)?.map(Object::<Connection<'_>>::read).transpose();
    let usable = || {
        let connection = connection?.ok_or_else(|| FieldError::unshown("", Form::Present))?;
        existing(Some(&connection.meta))?;
        let spec = &connection.spec;
        flag("/spec/disabled", spec.disabled, false)?;
        equal("/spec", &spec.spec_digest(), spec_digest)?;
        spec.errors().first().map_err(|field_error| field_error.under("/spec"))?;
        let origin = Origin::of(spec.endpoint).map_err(|field_error| field_error.under("/spec"))?;
        // The signed origin names the port, so the gateway needs no dialect to allow one.
        spec.check_plain_http(&origin)?;
        Ok((connection, origin))
    };
    usable().or_refuse(Check::LiveConnection, Reason::ModelRouteChanged)
}

fn same_route(connection: &Object<'_, Connection<'_>>, origin: &Origin, route: &Route) -> Checked {
    let spec = &connection.spec;
    equal_or_null(
        "/metadata/uid",
        Some(connection.meta.uid),
        route.model_connection_uid.as_deref(),
    )?;
    lists("/spec/models", spec.models, &route.model)?;
    other_than("/spec/models", &route.model, "*")?;
    equal("/spec/provider", spec.provider, &route.provider)?;
    equal("/spec/protocol", spec.protocol, &route.protocol)?;
    equal("/spec/endpoint", &origin.text, &route.endpoint_origin)
}

/// Returns the Secret, if it is the one that the connection names and it holds a value under the connection's key.
fn key_secret<'s>(
    connection: &Connection<'_>,
    name: &str,
    key: &str,
    secret: Option<&'s KeySecret>,
) -> Result<&'s KeySecret, Failure> {
    let usable = || {
        equal("/name", name, connection.secret_ref)?;
        equal("/key", key, connection.secret_key())?;
        let secret = secret
            .filter(|secret| connection.uses_secret() && !secret.uid.is_empty())
            .ok_or_else(|| FieldError::unshown("", Form::Present))?;
        absent("/metadata/deletionTimestamp", secret.deleting)?;
        let unusable = || FieldError::unshown(format_args!("/data/{key}"), Form::HeaderValue);
        secret.has_key.then_some(secret).ok_or_else(unusable)
    };
    usable().or_refuse(Check::LiveSecret, Reason::ModelCredentialSourceChanged)
}

fn same_secret(secret: &KeySecret, uid: &str, origin: &Origin) -> Checked {
    equal("/metadata/uid", &secret.uid, uid)?;
    let pinned = secret.origin.as_ref().map(|pinned| pinned.to_ascii_lowercase());
    unshown(equal("/origin", pinned.as_ref().unwrap_or(&origin.text), &origin.text))
}

fn same_owner(secret: &KeySecret, owner: String) -> Result<String, FieldError> {
    unshown(equal("/owner", secret.owner.as_ref().unwrap_or(&owner), &owner)).map(|()| owner)
}

/// Checks that the Secret has both its origin annotation and its owner annotation. Without them, whoever may edit a
/// connection could send this key to another provider.
fn check_both_pins(secret: &KeySecret, origin: &Origin, owner: &str) -> Checked {
    let pins = [("origin", &secret.origin, &*origin.text), ("owner", &secret.owner, owner)];
    let missing = Vec::from_iter(
        pins.into_iter()
            .filter(|(_, pinned, _)| pinned.is_none())
            .map(|(name, _, value)| format!("sympozium.ai/model-key-{name}={value}")),
    );
    if missing.is_empty() {
        return Ok(());
    }
    Err(FieldError::new("/metadata/annotations", Expectation::OneOf(missing), None))
}

/// Removes the found value from an error, because a Secret's annotation must never be shown.
fn unshown(checked: Checked) -> Checked {
    checked.map_err(FieldError::without_found)
}

/// Returns the owner that the Agent's keys must name: its Ensemble if it has one, or else the Agent itself. Anyone can
/// set the Ensemble label, so it counts only if that Ensemble also controls the Agent.
fn key_owner(agent: &Meta<'_>) -> String {
    let controls = |ensemble: &&str| {
        agent.owners.iter().any(|owner| {
            let text = |name| owner.get(name).and_then(Value::as_str).unwrap_or_default();
            matches!(owner.get("controller"), Some(Value::Bool(true)))
                && (text("kind"), text("name")) == ("Ensemble", *ensemble)
                && text("apiVersion").starts_with("sympozium.ai/")
        })
    };
    match agent.label("sympozium.ai/ensemble").filter(controls) {
        Some(ensemble) => format!("Ensemble/{ensemble}"),
        None => format!("Agent/{}", agent.key.name),
    }
}
