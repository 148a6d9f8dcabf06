//! Turns both sides' model routes into finite lists that can be compared item by item.
//!
//! An open route allows infinitely many origins. The component sorts them into classes that neither
//! side tells apart, and one origin stands for each class.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use anyhow::{Context, Result};
use celln_authz::{
    AllowedRoute, Component, OpenRoute, OriginClass, OriginPattern, OriginVerdicts, Permissions,
};

use crate::selections::unmentioned;

/// One side's routes.
pub struct Routes<'a> {
    listed: &'a [AllowedRoute],
    keys: HashSet<[&'a str; 5]>,
    /// Example routes that represent this side's open route, each with a description of the origins that it
    /// represents.
    examples: Vec<(AllowedRoute, String)>,
    /// The origins that this side's open route admits, among those of both sides' routes and of the examples.
    admitted: HashSet<String>,
}

impl Routes<'_> {
    pub fn iter(&self) -> impl Iterator<Item = &AllowedRoute> {
        self.listed.iter().chain(self.examples.iter().map(|(route, _)| route))
    }

    pub fn accepts(&self, route: &AllowedRoute) -> bool {
        let has = |model| self.keys.contains(&key(route, model));
        has(&route.model) || has("*") || self.admitted.contains(&route.origin)
    }

    /// Returns the routes that this side allows and `other` refuses, each with a description.
    pub fn beyond(&self, other: &Self) -> impl Iterator<Item = (&AllowedRoute, String)> {
        let listed = self.listed.iter().filter(|route| !other.accepts(route)).map(|route| {
            let AllowedRoute { model, provider, protocol, origin, auth } = route;
            (route, format!("model {model} from {provider} at {origin} ({protocol}, auth {auth})"))
        });
        let examples = self.examples.iter().filter(|(route, _)| !other.accepts(route));
        listed.chain(examples.map(|(route, words)| (route, words.clone())))
    }
}

type Question = (Vec<OpenRoute>, Vec<String>);

/// Remembers the component's answers, since most namespaces share their origin lists.
pub struct RouteComparer<'c> {
    component: &'c Component,
    known: HashMap<Question, Rc<OriginVerdicts>>,
}

impl<'c> RouteComparer<'c> {
    pub fn new(component: &'c Component) -> Self {
        Self { component, known: HashMap::new() }
    }

    #[expect(
        clippy::indexing_slicing,
        reason = "The component gives one verdict for each open route, in the order in which they were sent."
    )]
    pub fn both<'a>(&mut self, sides: [&'a Permissions; 2]) -> Result<[Routes<'a>; 2]> {
        let mut both = sides.map(|side| Routes {
            listed: &side.routes,
            keys: side.routes.iter().map(|route| key(route, &route.model)).collect(),
            examples: Vec::new(),
            admitted: HashSet::new(),
        });
        let open = Vec::from_iter(sides.iter().filter_map(|side| side.open_route.clone()));
        if open.is_empty() {
            return Ok(both);
        }
        let listed = || sides.iter().flat_map(|side| &side.routes);
        let provider =
            unmentioned("any-provider", |name| listed().any(|route| route.provider == name));
        let origins =
            Vec::from_iter(BTreeSet::from_iter(listed().map(|route| route.origin.clone())));
        let verdicts = self.classify((open.clone(), origins.clone()))?;

        let open_sides = both.iter_mut().zip(sides).filter(|(_, side)| side.open_route.is_some());
        for (index, (routes, _)) in open_sides.enumerate() {
            let examples = if let [only] = &open[..] {
                vec![(&only.example, describe(only))]
            } else {
                let admitted = verdicts.classes.iter().filter(|class| class.admitted_by[index]);
                admitted.map(|class| (&class.example, name_of(class, &verdicts.classes))).collect()
            };
            let named = origins.iter().zip(&verdicts.origins).filter(|(_, by)| by[index]);
            routes.admitted.extend(named.map(|(origin, _)| origin.clone()));
            for (origin, words) in examples {
                routes.admitted.insert(origin.clone());
                routes
                    .examples
                    .push((any_model(&provider, origin), format!("any model at {words}")));
            }
        }
        Ok(both)
    }

    fn classify(&mut self, question: Question) -> Result<Rc<OriginVerdicts>> {
        if let Some(known) = self.known.get(&question) {
            return Ok(Rc::clone(known));
        }
        let verdicts = self.component.classify_origins(&question.0, &question.1);
        let verdicts = verdicts.context("cannot decide: the origin lists are too long")?;
        Ok(Rc::clone(self.known.entry(question).or_insert(verdicts.into())))
    }
}

fn key<'a>(route: &'a AllowedRoute, model: &'a str) -> [&'a str; 5] {
    [model, &route.origin, &route.provider, &route.protocol, &route.auth]
}

pub fn any_model(provider: &str, origin: &str) -> AllowedRoute {
    let [provider, protocol, auth, model, origin] =
        [provider, "openai-chat", "secret", "*", origin].map(Into::into);
    AllowedRoute { provider, protocol, auth, model, origin }
}

fn describe(OpenRoute { allowed, denied, .. }: &OpenRoute) -> String {
    let list = |patterns: &Vec<OriginPattern>| {
        format!("[{}]", Vec::from_iter(patterns.iter().map(|pattern| &*pattern.text)).join(", "))
    };
    let mut words = "any origin".to_owned();
    if !allowed.is_empty() {
        words += &format!(" in {}", Vec::from_iter(allowed.iter().map(list)).join(" and in "));
    }
    if !denied.is_empty() {
        words += &format!(" except {}", list(denied));
    }
    words
}

fn name_of(OriginClass { hosts, port, .. }: &OriginClass, all: &[OriginClass]) -> String {
    let named_ports = || {
        let same_hosts = all.iter().filter(|other| other.hosts == *hosts);
        Vec::from_iter(same_hosts.filter_map(|other| Some(other.port?.to_string())))
    };
    let place = match hosts.strip_prefix('*') {
        Some("") => "any host that no list names".into(),
        Some(domain) => format!("any host below {} that no list names", &domain[1..]),
        None => hosts.clone(),
    };
    match (port, named_ports()) {
        (Some(port), _) => format!("{place} on port {port}"),
        (None, ports) if ports.is_empty() => place,
        (None, ports) => format!("{place} on any port but {}", ports.join(", ")),
    }
}
