//! Sorts origins into classes that no pattern tells apart. Patterns name finitely many hosts and ports, so there are
//! finitely many classes, and trying one origin of each settles a question about all origins.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::{self, Expectation, Form, Mistake, OpenRoute, OriginClass, OriginVerdicts};
use crate::field_error::{Checked, FieldError, at_most, items, signed};
use crate::objects::origin::{Origin, OriginPattern};

const MAX_ROUTES: i64 = 8;
const MAX_STEPS: i64 = 1 << 24;
const HTTPS_PORT: u16 = 443;

pub fn classify_origins(
    routes: &[OpenRoute],
    origins: &[String],
) -> Result<OriginVerdicts, Mistake> {
    let to_mistake = |field_error: FieldError| field_error.mistake("routes", None);
    items("", routes.len(), 0..=MAX_ROUTES).map_err(to_mistake)?;
    let lists: Vec<_> =
        routes.iter().map(OriginLists::parse).collect::<Result<_, _>>().map_err(to_mistake)?;
    let patterns = Vec::from_iter(lists.iter().flat_map(OriginLists::patterns));
    let verdicts = |origin: &Origin| Vec::from_iter(lists.iter().map(|lists| lists.admits(origin)));

    let classes = classes(&patterns, origins.len()).map_err(to_mistake)?.into_iter();
    let origins = origins.iter().enumerate().map(|(index, text)| {
        let origin = Origin::of(&format!("{text}/"));
        origin
            .map(|origin| verdicts(&origin))
            .map_err(|_| FieldError::unshown("", Form::Origin).mistake("origins", Some(index)))
    });
    Ok(OriginVerdicts {
        origins: origins.collect::<Result<_, _>>()?,
        classes: Vec::from_iter(classes.map(|Class { hosts, port, origin }| OriginClass {
            hosts,
            port: port.map(Into::into),
            admitted_by: verdicts(&origin),
            example: origin.text,
        })),
    })
}

/// The parsed patterns of an open route.
pub struct OriginLists<'a> {
    allowed: Vec<Vec<OriginPattern<'a>>>,
    denied: Vec<OriginPattern<'a>>,
}

impl<'a> OriginLists<'a> {
    pub fn parse(route: &'a OpenRoute) -> Result<Self, FieldError> {
        let parse = |api::OriginPattern { text, .. }: &'a api::OriginPattern| {
            OriginPattern::parse(text).ok_or_else(|| {
                FieldError::new("", Expectation::Form(Form::OriginPattern), Some(text))
            })
        };
        let list = |patterns: &'a Vec<_>| patterns.iter().map(parse).collect();
        Ok(Self {
            allowed: route.allowed.iter().map(list).collect::<Result<_, _>>()?,
            denied: list(&route.denied)?,
        })
    }

    /// Returns an origin that the lists admit, if there is any.
    pub fn example(&self) -> Result<Option<String>, FieldError> {
        let patterns = Vec::from_iter(self.patterns());
        if self.allowed.is_empty() {
            return Ok(Some(format!("https://{}", unnamed_host(&hosts(&patterns)))));
        }
        let mut origins = classes(&patterns, 0)?.into_iter().map(|class| class.origin);
        Ok(origins.find(|origin| self.admits(origin)).map(|origin| origin.text))
    }

    pub fn first_allowed(&self) -> Option<Origin> {
        let pattern = self.allowed.first()?.first()?;
        https_origin(
            pattern.host,
            pattern.port.and_then(|port| port.try_into().ok()).unwrap_or(HTTPS_PORT),
        )
    }

    fn admits(&self, origin: &Origin) -> bool {
        let allows = |list: &Vec<_>| list.iter().any(|pattern| origin.is_allowed_by(pattern));
        self.allowed.iter().all(allows)
            && !self.denied.iter().any(|pattern| origin.is_denied_by(pattern))
    }

    fn patterns(&self) -> impl Iterator<Item = &OriginPattern<'a>> {
        self.allowed.iter().flatten().chain(&self.denied)
    }
}

struct Class {
    hosts: String,
    port: Option<u16>,
    origin: Origin,
}

/// Returns the classes that these patterns tell apart. The caller will try `more_origins` further origins, which count
/// toward the limit on work.
fn classes(patterns: &[&OriginPattern<'_>], more_origins: usize) -> Result<Vec<Class>, FieldError> {
    let affordable = |origins: usize| -> Checked {
        at_most(
            "/patterns",
            signed((origins + more_origins).saturating_mul(patterns.len())),
            MAX_STEPS,
        )
    };
    let named = hosts(patterns);
    affordable(named.len())?;
    let mut examples = vec![("*".to_owned(), unnamed_host(&named))];
    for (&host, &has_subdomains) in &named {
        examples.push((host.into(), host.into()));
        if has_subdomains {
            let below =
                first_free(|label| format!("{label}.{host}"), |below| named.contains_key(below));
            examples.push((format!("*.{host}"), below));
        }
    }

    let mut classes = Vec::new();
    for (hosts, host) in examples {
        let covering = patterns.iter().filter(|pattern| pattern.covers(&host));
        let ports =
            BTreeSet::from_iter(covering.filter_map(|pattern| u16::try_from(pattern.port?).ok()));
        let other_port =
            [HTTPS_PORT, 8443].into_iter().chain(1..=u16::MAX).find(|port| !ports.contains(port));
        let all = other_port
            .map(|port| (None, port))
            .into_iter()
            .chain(ports.iter().map(|port| (Some(*port), *port)));
        classes.extend(all.filter_map(|(port, example)| {
            Some(Class { hosts: hosts.clone(), port, origin: https_origin(&host, example)? })
        }));
        affordable(classes.len())?;
    }
    Ok(classes)
}

/// Returns each host that a pattern names, and whether any pattern covers its subdomains.
fn hosts<'a>(patterns: &[&OriginPattern<'a>]) -> BTreeMap<&'a str, bool> {
    let mut hosts = BTreeMap::new();
    for pattern in patterns {
        *hosts.entry(pattern.host).or_default() |= pattern.covers_subdomains;
    }
    hosts
}

/// Returns a host that no pattern can match, because none names it or the domain above it.
fn unnamed_host(named: &BTreeMap<&str, bool>) -> String {
    let domain = if named.contains_key("example") {
        first_free(str::to_owned, |domain| named.contains_key(domain))
    } else {
        "example".into()
    };
    first_free(|label| format!("{label}.{domain}"), |host| named.contains_key(host))
}

/// Returns the first name that is not taken, among those made from `other`, `other-2` and so on.
fn first_free(name: impl Fn(&str) -> String, is_taken: impl Fn(&str) -> bool) -> String {
    let labels =
        ["other".to_owned()].into_iter().chain((2_u32..).map(|number| format!("other-{number}")));
    labels.map(|label| name(&label)).find(|name| !is_taken(name)).unwrap_or_default()
}

fn https_origin(host: &str, port: u16) -> Option<Origin> {
    let port = if port == HTTPS_PORT { String::new() } else { format!(":{port}") };
    Origin::of(&format!("https://{host}{port}/")).ok()
}
