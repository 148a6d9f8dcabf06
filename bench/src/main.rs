//! Times celln-authz beside its peers. Each row runs its contestants in turn, many times over, and
//! reports the median ratio, since the speed of a shared machine drifts.

mod admission;
mod authoring;
mod breadth;
mod commands;
mod gateway;
mod load;
mod peer;
mod questions;
mod quotas;
mod resolver;
mod resolving;
mod timing;
mod verifying;
mod webhook;
mod workload;

use std::env;
use std::process::Command;

use anyhow::{Result, ensure};
use celln_authz::Component;

type Section = fn(&Component) -> Result<()>;

const SECTIONS: [(&str, Section); 21] = [
    ("verify", verifying::against_peer),
    ("threads", verifying::across_threads),
    ("go", commands::go),
    ("resolve", resolving::against_regorus),
    ("batch", commands::batch),
    ("eval", commands::eval),
    ("authoring", authoring::against_loading),
    ("webhook", webhook::against_a_bare_list),
    ("questions", questions::measure),
    ("gateway", gateway::against_the_floor),
    ("distant", gateway::with_a_distant_database),
    ("cluster", gateway::on_a_cluster),
    ("quotas", quotas::against_none),
    ("bill", quotas::usage_report),
    ("slow-calls", gateway::slow_calls),
    ("million", gateway::after_a_million_calls),
    ("start", admission::against_the_floor),
    ("resolver", resolver::against_a_bare_list),
    ("commands", breadth::commands::growth),
    ("library", breadth::library::growth),
    ("endpoints", breadth::endpoints::growth),
];

fn main() -> Result<()> {
    let wanted: Vec<_> = env::args().skip(1).collect();
    let names = SECTIONS.map(|(name, _)| name);
    ensure!(
        wanted.iter().all(|name| names.contains(&&**name)),
        "the sections are {}",
        names.join(", ")
    );
    let chosen = Vec::from_iter(
        SECTIONS.iter().filter(|(name, _)| wanted.is_empty() || wanted.contains(&name.to_string())),
    );
    if let [(name, section)] = chosen[..] {
        let component = Component::new()?;
        println!("\n== {name}, component {}", component.sha256());
        return section(&component);
    }
    // Each section gets its own process, so that none is timed on the heap that another left.
    for (name, _) in chosen {
        ensure!(Command::new(env::current_exe()?).arg(name).status()?.success(), "{name} failed");
    }
    Ok(())
}
