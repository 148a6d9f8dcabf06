use super::*;
use crate::*;

const HOSTILE: &str = "</script><img/src=x/onerror=alert(1)><!--";

/// Writes the pages that `testing/browser/page.mjs` opens.
fn write_pages(workdir: &Workdir) {
    let save = |name: &str, command: &str, status| {
        workdir.write(name, workdir.run(&format!("{command} --format html")).exits(status).stdout);
    };
    save("effective.html", "effective policies", 0);

    // Each team has its own policy. Every second one is cut to its own budget, and so gets its own row.
    let standard = workdir.read(TIERS).split("\n---\n").next().unwrap().to_owned();
    let teams = (0..1000).map(|team| {
        let tokens = if team % 2 == 0 { 16_000 } else { 10_000 + team };
        let policy = standard
            .replace("tier-standard", &format!("team-{team}"))
            .replace("example.com/tier: standard", &format!("team: t{team}"))
            .replace("maxOutputTokens: 16000", &format!("maxOutputTokens: {tokens}"));
        format!("{policy}\n---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: team-{team}, labels: {{team: t{team}}}}}}}\n---\n")
    });
    workdir.write("teams.yaml", String::from_iter(teams));
    save("large.html", &format!("effective teams.yaml {CATALOGUE}"), 0);

    workdir.copy(&workdir.path("policies"), "before");
    workdir.edit(TIERS, "maxOutputTokens: 16000", "maxOutputTokens: 8000");
    workdir.edit(TIERS, "models: [acme-small]", &format!("models: [acme-large, '{HOSTILE}']"));
    workdir.edit(BASELINE, "acme-large]", &format!("acme-large, '{HOSTILE}']"));
    save("diff.html", "diff before policies", 1);
}

#[test]
fn users_text_cannot_end_the_data() {
    let workdir = Workdir::new();
    workdir.write(
        &format!("policies/{}.yaml", "<b>&"),
        workdir.read(TIERS).replace("tier-", "second-"),
    );
    let page = workdir.run("effective policies --format html").exits(0).stdout;
    assert!(page.contains("policies/\\u003cb>&.yaml") && !page.contains("<b>"));
    workdir.run("lint policies --format html").fails_with(&["only `effective` and `diff` have"]);
}

#[test]
#[ignore = "needs Chromium and playwright-core, which .ci/tools installs"]
fn the_pages_work_in_chromium() {
    let workdir = Workdir::new();
    write_pages(&workdir);
    let mut node = std::process::Command::new("node");
    node.arg(repository("testing/browser/page.mjs")).arg(workdir.0.path()).arg(HOSTILE);
    Command::from_std(node).assert().success();
}
