//! Tests folders that hold more than our manifests.

use serde_json::json;

use crate::*;

const TIERS: &str = "policies/platform/tiers.yaml";
const SUPPORT: &str = "policies/teams/support.yaml";
const CHART: (&str, &str) = ("policies/chart/Chart.yaml", "apiVersion: v2\nname: web\n");
const TEMPLATE: &str = "policies/chart/templates/a.yaml";

#[test]
fn what_cannot_affect_the_answer_is_passed_over() {
    let workdir = Workdir::new();
    let expected = workdir.triage("policies").standard_decision();
    let secret = |user| {
        format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: db}}, stringData: {{user: {user}}}}}"
        )
    };
    let marked = "\u{feff}apiVersion: v1\r\nkind: ConfigMap\r\nmetadata: {name: a}\r\n";
    for (name, text) in [
        CHART,
        (TEMPLATE, "kind: Secret\nmetadata:\n  namespace: {{ .Release.Namespace }}\n"),
        ("policies/chart/templates/_a.tpl", "{{/* The Namespace of the release. */}}"),
        ("policies/chart/values.yaml", "metadata: {team: web}\n"),
        ("policies/.vscode/settings.json", "// Tabs.\n{\n  \"a\": 1,\n  \"b\": 2\n}\n"),
        ("policies/playbook.yaml", "- name: {{ item }}\n"),
        ("policies/web/web.yaml", "kind: Deployment\nspec: {a: 1, a: 2}\n"),
        ("policies/web/kustomization.yaml", "resources: [web.yaml]\n"),
        ("policies/dev.yaml", &secret("dev")),
        ("policies/prod.yaml", &secret("prod")),
        ("policies/joined.yaml", &[marked; 2].join("---\r\n")),
    ] {
        workdir.write(name, text);
        assert_eq!(workdir.triage("policies").standard_decision(), expected, "{name}");
    }
    workdir.triage("policies policies/.vscode/settings.json").standard_decision();
    #[cfg(unix)]
    std::os::unix::fs::symlink("../../NOTES.md", workdir.path("policies/NOTES.md")).unwrap();
    assert_eq!(workdir.triage("policies").standard_decision(), expected);
}

#[test]
fn a_template_that_could_make_one_of_ours_is_never_passed_over() {
    for text in [
        "kind: Namespace\nmetadata:\n  name: {{ .Values.name }}\n",
        "apiVersion: sympozium.ai/v1alpha1\nspec:\n  a: {{ .Values.a }}\n",
        "kind: {{ .Values.kind }}\n",
        "kind: Name{{ .Values.rest }}\nname: {{ a }}\n",
        "kind: \"\\x4eamespace\"\nname: {{ a }}\n",
        "a: &a Namespace\nkind: *a\nname: {{ a }}\n",
        "kind:\n  Namespace\nname: {{ a }}\n",
    ] {
        let workdir = Workdir::new();
        workdir.write(TEMPLATE, text);
        workdir.triage("policies").fails_with(&[TEMPLATE]);
        workdir.write(CHART.0, CHART.1);
        workdir.triage("policies").fails_with(&[TEMPLATE, "`helm template policies/chart`"]);
        workdir.triage("policies --exclude chart/").standard_decision();
    }
}

#[test]
fn objects_that_another_tool_would_add_or_patch_are_no_answer() {
    let namespaces = "extra: [{apiVersion: v1, kind: Namespace, metadata: {name: a}}]";
    let flux = "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, spec: {patches: [{target: {kind: Namespace}}]}}";
    for (template, file, text) in [
        ("{{ toYaml .Values.extra }}", "policies/chart/values-prod.yaml", namespaces),
        ("{{ .Files.Get $name }}", "policies/chart/files/a.yaml", namespaces),
        ("", "policies/flux.yaml", flux),
    ] {
        let workdir = Workdir::new();
        workdir.write(CHART.0, CHART.1);
        workdir.write(TEMPLATE, template);
        workdir.write(file, text);
        workdir.triage("policies").fails_with(&[file]);
    }
}

#[test]
fn an_ignore_file_has_gits_syntax() {
    let workdir = Workdir::new();
    let narrower =
        workdir.read(TIERS).replace("16000", "9000").replace("name: tier-", "name: draft-");
    workdir.write("policies/drafts/deep/a.yaml", narrower);
    workdir.write("policies/platform/old.yaml", "{");
    workdir.write(
        "policies/.celln-authzignore",
        "\u{feff}/drafts\r\n# A comment.\r\nplatform/*.yaml\r\n",
    );
    workdir.write("policies/platform/.celln-authzignore", "!*.yaml\nold.*\n");
    workdir.triage("policies").standard_decision();
    for command in ["lint", "test", "effective"] {
        workdir.run(&format!("{command} policies")).exits(0);
    }
    workdir.triage("policies --exclude {a").fails_with(&["`--exclude` has a bad pattern"]);
}

#[test]
fn an_edit_cannot_hide_behind_an_ignore_file() {
    let workdir = Workdir::new();
    workdir.write("policies/.celln-authzignore", "hidden\n");
    workdir.write("policies/hidden/a.yaml", workdir.read(SUPPORT));
    workdir.copy(&workdir.path("policies"), "old");
    workdir.write("policies/hidden/web.yaml", "kind: Deployment\n");
    workdir.run("diff old policies").exits(0);

    workdir.write("policies/.celln-authzignore", "hidden\ntiers.yaml\n");
    workdir.run("diff old policies").fails_with(&["`platform/tiers.yaml`", "ignored"]);
    workdir.write("policies/.celln-authzignore", "hidden\n");
    workdir.edit("policies/hidden/a.yaml", "tier: standard", "tier: premium");
    workdir.run("diff old policies").fails_with(&["`hidden/a.yaml`"]);
}

#[test]
fn a_task_has_one_digest_however_it_is_saved() {
    let workdir = Workdir::new();
    let digest = |name: &str, text: String| {
        workdir.write(name, text);
        let run =
            workdir.run(&format!("eval policies {name} --run support/a --now {NOW} --format json"));
        let digest = run.exits(0).json()["decision"]["requestDigest"].take();
        assert!(digest.is_string());
        digest
    };
    let mut run = json!({
        "apiVersion": "sympozium.ai/v1alpha1", "kind": "AgentRun", "metadata": {"name": "a", "namespace": "support"},
        "spec": {"agentRef": "assistant", "backend": "celln", "model": {"connectionRef": "acme", "model": "acme-small"}, "cellnSelection": {"toolRefs": []}},
    });
    let yaml = |task: &str| {
        format!(
            "apiVersion: {}\nkind: AgentRun\nmetadata: {}\nspec:\n  <<: {}\n  task: {task}",
            run["apiVersion"], run["metadata"], run["spec"]
        )
    };
    assert_eq!(digest("a.yaml", yaml("|\n    Go.")), digest("a.yaml", yaml("\"Go.\\n\"")));

    let escaped = digest("a.yaml", yaml(r#""\x7f\x80 \x85 \u2028 \ufffe \U0001F600""#));
    run["spec"]["task"] = "\u{7f}\u{80} \u{85} \u{2028} \u{fffe} \u{1f600}".into();
    assert_eq!(digest("a.json", run.to_string()), escaped);
    assert_eq!(
        digest(
            "a.json",
            format!("{run:#}").replace('\u{1f600}', r"\ud83d\ude00").replace(": ", "\n\t:\t")
        ),
        escaped
    );
}
