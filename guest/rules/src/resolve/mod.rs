//! Holds the resolver, which turns Kubernetes objects into a decision or into a denial that lists every blocker.

mod budget;
mod effective;
mod evaluate;
mod findings;
mod finish;
mod gather;
mod host_warnings;
mod intersection;
mod layers;
mod open_route;
mod operation;
mod origin_classes;
mod permitted_routes;
mod reads;
mod reasons;
mod relevance;
mod route;
mod runtime;
mod selection;
mod source;
mod store;
mod survey;
mod tools;
mod turn;
mod view;
mod workload;

use bumpalo::Bump;

pub use effective::effective;
pub use origin_classes::classify_origins;
pub use reads::revalidate;
pub use relevance::{outline_policy, relevant_policies};
pub use survey::survey_objects;

use crate::api::{Answer, Cluster, Dialect, Expectation, Finding, Mistake, Request};
use crate::field_error::{bytes, items};
use crate::objects::check_name;
use store::Store;
use view::{IndexedCluster, View};

const MAX_REQUESTS: i64 = 4096;
const MAX_OBJECTS: i64 = 200_000;
const MAX_INPUT_BYTES: i64 = 32 << 20;

pub fn resolve(
    cluster: &Cluster,
    requests: &[Request],
    dialect: Dialect,
) -> Result<Vec<Answer>, Mistake> {
    check_limits(cluster, requests)?;
    let arena = Bump::new();
    let store = Store::parse(&cluster.objects, "objects", &arena)?;
    let known = IndexedCluster::new(&store, cluster)?;

    let mut answers = Vec::new();
    let mut output_bytes = 0;
    let max_output_bytes = output_limit(&cluster.objects);
    for request in requests {
        let answer = answer(&known, request, dialect).unwrap_or_else(Answer::Mistake);
        output_bytes += estimated_bytes(&answer);
        answers.push(answer);
        if output_bytes > max_output_bytes {
            break;
        }
    }
    Ok(answers)
}

fn answer(
    known: &IndexedCluster<'_>,
    request: &Request,
    dialect: Dialect,
) -> Result<Answer, Mistake> {
    check_name("/namespace", &request.namespace)
        .and_then(|()| check_name("/run", &request.run))
        .map_err(|field_error| field_error.mistake("request", None))?;
    let arena = Bump::new();
    let replacements = Store::parse(&request.replacements, "replacements", &arena)?;
    let original = request.turn.as_ref().and_then(|turn| turn.original.as_ref());
    let original = original.map(|saved| turn::Original::parse(saved, &arena)).transpose()?;
    let view = View::new(known, &replacements, &request.removals);
    Ok(evaluate::evaluate(view, request, original.as_ref(), dialect, &arena))
}

fn check_limits(cluster: &Cluster, requests: &[Request]) -> Result<(), Mistake> {
    let replacements = requests.iter().flat_map(|request| &request.replacements);
    check_objects(cluster.objects.iter().chain(replacements))?;
    [
        ("requests", items("", requests.len(), 0..=MAX_REQUESTS)),
        ("requests", items("", requests.iter().map(saved_reads).sum(), 0..=MAX_OBJECTS)),
        ("secrets", items("", cluster.secrets.len(), 0..=MAX_OBJECTS)),
        ("searched", items("", cluster.searched.len(), 0..=MAX_OBJECTS)),
    ]
    .into_iter()
    .try_for_each(|(argument, checked)| {
        checked.map_err(|field_error| field_error.mistake(argument, None))
    })
}

pub fn check_objects<'o>(
    objects: impl Iterator<Item = &'o Vec<u8>> + Clone,
) -> Result<(), Mistake> {
    items("", objects.clone().count(), 0..=MAX_OBJECTS)
        .and_then(|()| bytes("", objects.map(Vec::len).sum(), 0..=MAX_INPUT_BYTES))
        .map_err(|field_error| field_error.mistake("objects", None))
}

fn saved_reads(request: &Request) -> usize {
    let original = request.turn.as_ref().and_then(|turn| turn.original.as_ref());
    request.first_read.as_ref().map_or(0, Vec::len)
        + original.map_or(0, |saved| saved.read_set.len())
}

/// Returns the size of the answers after which the remaining requests are left to another call. That call parses the
/// objects again, so a larger cluster gets more answers from each call.
fn output_limit(objects: &[Vec<u8>]) -> usize {
    (4 * objects.iter().map(Vec::len).sum::<usize>()).max(16 << 20)
}

/// The approximate number of bytes that one record of an answer takes in memory.
const RECORD_BYTES: usize = 512;

fn findings_bytes(findings: &[Finding]) -> usize {
    let listed = |finding: &Finding| match &finding.expected {
        Expectation::OneOf(values) => values.iter().map(|value| 32 + value.len()).sum(),
        _ => 0,
    };
    findings.iter().map(|finding| RECORD_BYTES + finding.at.path.len() + listed(finding)).sum()
}

fn estimated_bytes(answer: &Answer) -> usize {
    match answer {
        Answer::Accepted(resolution) => {
            let reads = resolution.read_set.iter().map(|read| RECORD_BYTES + read.uid.len());
            4 * resolution.canonical.len()
                + resolution.operation.as_ref().map_or(0, String::len)
                + reads.sum::<usize>()
                + findings_bytes(&resolution.warnings)
        }
        Answer::Refused(denial) => {
            findings_bytes(&denial.findings)
                + findings_bytes(&denial.warnings)
                + RECORD_BYTES * denial.consulted.len()
        }
        Answer::Needs(needs) => RECORD_BYTES * needs.len(),
        Answer::Mistake(mistake) => RECORD_BYTES + mistake.path.len(),
    }
}
