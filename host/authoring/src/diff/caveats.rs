//! Notes the changes that a diff's verdict does not cover, though a reader might think that it does.

use celln_authz::{FindingCode, Kind, Survey};

use super::Change;
use crate::Folder;

/// The fields of a tool or a profile that say which code it runs.
const CODE: [&str; 5] =
    ["/spec/executable", "/spec/closure", "/spec/mote", "/spec/entryPoint", "/spec/publisherKey"];

pub fn of(
    [old, new]: [&Folder<'_>; 2],
    [before, after]: &[Survey; 2],
    changes: &[Change],
) -> Vec<&'static str> {
    let same = |key, path| old.manifests.value(key, path) == new.manifests.value(key, path);
    let is_edited = |kind| {
        new.manifests.keys(kind).any(|key| old.manifests.json(key).is_some() && !same(key, "/spec"))
    };
    let has_other_code = |kind| {
        new.manifests
            .keys(kind)
            .any(|key| same(key, "/spec/revision") && !CODE.iter().all(|path| same(key, path)))
    };
    let mut refusals = changes
        .iter()
        .filter_map(|change| change.after.as_ref().err())
        .flat_map(|denial| &denial.findings);
    [
        (after.faults.iter().any(|finding| !before.faults.contains(finding)), "the new side has a new fault, for which runs are refused; `lint` shows it"),
        (
            refusals.any(|finding| finding.code == FindingCode::NoPolicySelects),
            "some namespaces lose their last policy in these files. If the cluster has another that selects them, it now applies alone, which widens",
        ),
        ([Kind::ClusterCellnTool, Kind::CellnRuntimeProfile].into_iter().any(has_other_code), "a tool or a profile has other code under the same revision, which is not counted as a permission"),
        (
            [Kind::Agent, Kind::AgentRuntime, Kind::ModelConnection].into_iter().any(is_edited),
            "an Agent, AgentRuntime or ModelConnection changed. Those are part of a request, and are not compared; `eval` shows their effect",
        ),
    ]
    .into_iter()
    .filter_map(|(applies, caveat)| applies.then_some(caveat))
    .collect()
}
