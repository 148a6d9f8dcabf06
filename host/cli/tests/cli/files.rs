//! Tests how files, folders and links are read.

use std::fs;

use crate::*;

const TIERS: &str = "policies/platform/tiers.yaml";
const FILES: [&str; 4] = [
    "policies/platform/baseline.yaml",
    "policies/platform/catalogue.yaml",
    TIERS,
    "policies/teams/support.yaml",
];

#[test]
fn any_order_and_any_split_give_one_answer() {
    let workdir = Workdir::new();
    let expected = workdir.triage("policies").standard_decision();
    assert_eq!(workdir.triage(&FILES.join(" ")).standard_decision(), expected);
    assert_eq!(workdir.triage(&format!("{TIERS} policies policies")).standard_decision(), expected);

    let joined = FILES.map(|file| workdir.read(file)).join("---\n");
    let documents: Vec<_> = joined.split("---\n").collect();
    for (index, document) in documents.iter().enumerate() {
        workdir.write(
            &format!("split/{}/.{index}.{}", index % 3, ["yaml", "yml", "YAML"][index % 3]),
            document,
        );
    }
    workdir.write("split/notes.txt", "not: [yaml");
    assert_eq!(workdir.triage("split").standard_decision(), expected);
    let reversed = documents.into_iter().rev().collect::<Vec<_>>().join("---\n");
    assert_eq!(
        workdir
            .pipe(reversed, &format!("eval - --run support/triage --now {NOW} --format json"))
            .standard_decision(),
        expected
    );
}

#[test]
fn windows_files_give_the_same_answer_and_true_lines() {
    let workdir = Workdir::new();
    let expected = workdir.triage("policies").standard_decision();
    let line = workdir.line_of(TIERS, "  tools:") + 4;
    let saved = format!("\u{feff}# nothing\n---\n---\n\n{}---\n# the end", workdir.read(TIERS))
        .replace('\n', "\r\n");
    for bytes in
        [saved.clone().into_bytes(), saved.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        workdir.write(TIERS, bytes);
        assert_eq!(workdir.triage("policies").standard_decision(), expected);
        let finding = &workdir
            .run("eval policies examples --run support/overreach --format json")
            .json()["findings"][0];
        assert_eq!((&finding["line"], &finding["column"]), (&line.into(), &3.into()));
    }
}

#[test]
fn a_file_that_cannot_be_read_is_never_passed_over() {
    let workdir = Workdir::new();
    workdir.triage("policies absent.yaml").fails_with(&["absent.yaml"]);
    for (content, cause) in [
        (&b"a: [1\nb: 2\n"[..], "not valid YAML"),
        (b"# caf\xe9\n", "UTF-8"),
        (b"just some words\n", "no `kind`"),
        (b"kind: CellnExecutionPolicy\nmetadata:\n  name: {{ .Release.Name }}\n", "helm template"),
    ] {
        workdir.write("policies/broken.yaml", content);
        workdir.triage("policies").fails_with(&["policies/broken.yaml:", cause]);
    }
}

#[test]
fn a_file_with_no_kubernetes_object_is_named() {
    let workdir = Workdir::new();
    workdir.write("policies/values.yaml", "replicas: 2\non: push\n");
    workdir.write("policies/patch.json", r#"[{"op": "remove", "path": "/spec/tools/0"}]"#);
    let run = workdir.triage("policies");
    assert!(
        run.stderr.contains("policies/values.yaml") && run.stderr.contains("policies/patch.json")
    );
    run.standard_decision();
}

#[test]
fn nesting_aliases_and_size_have_limits() {
    let workdir = Workdir::new();
    let bomb: String = (1..30)
        .map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1))
        .collect();
    for content in
        [format!("a0: &a0 x\n{bomb}"), format!("a: {}{}", "[".repeat(100), "]".repeat(100))]
    {
        workdir.write("policies/big.yaml", content);
        workdir.triage("policies").fails_with(&["big.yaml", "limit"]);
    }
    fs::File::create(workdir.path("policies/big.yaml")).unwrap().set_len(8 << 30).unwrap();
    workdir.triage("policies").fails_with(&["big.yaml", "64 MiB"]);
}

#[cfg(unix)]
mod links {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_mounted_config_map_counts_once_under_its_visible_names() {
        let workdir = Workdir::new();
        workdir.copy(&workdir.path("policies"), "mount/..2026_09_21_14_00_00.1");
        workdir.copy(&workdir.path(TIERS), "mount/..2026_09_21_14_00_00.1/tiers.yaml");
        fs::remove_file(workdir.path("mount/..2026_09_21_14_00_00.1/platform/tiers.yaml")).unwrap();
        // The version that is being replaced is still there.
        workdir.write(
            "mount/..2026_09_20_09_00_00.2/tiers.yaml",
            workdir.read(TIERS).replace("16000", "99"),
        );
        symlink("..2026_09_21_14_00_00.1", workdir.path("mount/..data")).unwrap();
        for name in ["tiers.yaml", "platform", "teams"] {
            symlink(format!("..data/{name}"), workdir.path("mount").join(name)).unwrap();
        }
        workdir.triage("mount").standard_decision();
        let line = workdir.run("eval mount examples --run support/overreach --format json").json();
        assert_eq!(line["findings"][0]["file"], "mount/tiers.yaml");
    }

    #[test]
    fn a_link_must_lead_somewhere_inside_the_folder() {
        let workdir = Workdir::new();
        for (target, name) in [
            ("../examples/refused/marathon.yaml", "out.yaml"),
            ("../examples", "out"),
            ("absent", "dangling.yaml"),
            ("loop.yaml", "loop.yaml"),
        ] {
            let link = workdir.path("policies").join(name);
            symlink(target, &link).unwrap();
            workdir
                .triage("policies")
                .fails_with(&[&format!("policies/{name}"), "stay inside the folder"]);
            fs::remove_file(link).unwrap();
        }
        symlink("..", workdir.path("policies/teams/up")).unwrap();
        workdir.triage("policies").standard_decision();
    }
}

#[test]
fn text_pasted_from_a_page_is_told_what_came_with_it() {
    let workdir = Workdir::new();
    for (text, help) in [
        ("```yaml\nkind: Namespace\n```\n", "Markdown fence"),
        ("apiVersion:\u{a0}v1\nkind: Namespace\n", "no-break spaces"),
    ] {
        workdir.write("pasted.yaml", text);
        workdir.run("eval pasted.yaml").fails_with(&[help]);
    }
}

#[test]
fn an_empty_file_is_named() {
    let workdir = Workdir::new();
    workdir.write("policies/lost.yaml", "");
    assert!(
        workdir.triage("policies").exits(0).stderr.contains("passed over `policies/lost.yaml`")
    );
}
