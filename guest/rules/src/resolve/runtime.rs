//! Applies the runtime rules, which cover the runtime profile, its limits, the text that must fit them, and toolboxes.

use bumpalo::Bump;

use super::findings::{About, Findings};
use super::gather::{Gathered, TOOL_REFS};
use super::layers::{EffectiveLimits, Layers};
use crate::api::FindingCode::*;
use crate::api::Form;
use crate::decision::MAX_TOOLS;
use crate::field_error::{FieldError, any_of, bytes, items, lists, signed};
use crate::json::{Parser, Reading, Shape, Value};
use crate::objects::catalogue::Profile;
use crate::objects::run::Class;
use crate::objects::{Object, Reference};
use crate::pattern::REF_NAME;

const MAX_TEXT_BYTES: i64 = 2048;
const TOOLBOX_LABEL: &str = "celln.sympozium.ai/toolbox";
const TOOLBOX_TOOLS: &str = "celln.sympozium.ai/toolbox-tools";
const TOOLBOX_PATH: &str = "/metadata/annotations/celln.sympozium.ai~1toolbox-tools";

impl<'a> Gathered<'a> {
    pub fn check_runtime(&self, findings: &mut Findings) -> Option<EffectiveLimits<'a>> {
        let class = self.run.spec.class();
        let class_path =
            if class == Class::Enduring { "/spec/executionLifecycle" } else { "/spec/model" };
        let about = About::NOTHING.asked_at(self.run.meta.key, &class_path);
        if let Some(profile) = self.profile {
            let key = profile.meta.key;
            let spec = &profile.spec;
            findings.check_all(ProfileInvalid, key, About::NOTHING, "/spec", &spec.errors());
            let is_listed = lists("/spec/lifecycles", spec.lifecycles, class.in_profile());
            findings.check(LifecycleNotInProfile, key, about, is_listed);
        }
        self.policies.admit_class(class, about, findings);
        let layers = self.runtime_layers(findings);
        self.check_texts(&layers.all, findings);
        if let Some(profile) = self.profile {
            self.check_toolbox(profile, findings);
        }
        layers.least()
    }

    /// Collects and checks the runtime limits of the profile, the AgentRuntime and each policy.
    fn runtime_layers(&self, findings: &mut Findings) -> Layers<'a> {
        let mut layers = Layers::of(self.profile);
        let Some(wrapper) = self.wrapper else { return layers };
        layers.add_wrapper(wrapper, findings);
        if let Some(wanted) = wrapper.spec.profile {
            let about =
                About::subject(&wanted).asked_at(wrapper.meta.key, &"/spec/cellnProfileRef");
            layers.add_policies(&self.policies, wanted, about, findings);
        }
        layers
    }

    /// Applies `text-too-long` and `text-holds-nul` to the task, the system prompt and a turn's message.
    fn check_texts(&self, layers: &[EffectiveLimits<'a>], findings: &mut Findings) {
        let key = self.run.meta.key;
        let run = &self.run.spec;
        let task = (key, "/spec/task", "task", run.task.as_str().unwrap_or_default());
        let message =
            self.turn.map(|turn| (turn.meta.key, "/spec/message", "message", turn.spec.message));
        let payloads = [task].into_iter().chain(message);
        for (key, path, name, text) in
            payloads.clone().chain([(key, "/spec/systemPrompt", "systemPrompt", run.system_prompt)])
        {
            findings.check(
                TextTooLong,
                key,
                About::subject(&name),
                bytes(path, text.len(), 0..=MAX_TEXT_BYTES),
            );
            if text.contains('\0') {
                findings.add(
                    TextHoldsNul,
                    key,
                    About::subject(&name),
                    FieldError::unshown(path, Form::NoNul),
                );
            }
        }
        for (key, path, name, text) in payloads {
            let about = About::subject(&name).asked_at(key, &path);
            for [_, _, limit, _] in layers {
                if limit.value < MAX_TEXT_BYTES {
                    findings.check(
                        TextTooLong,
                        limit.location.object,
                        about,
                        bytes(limit.location, text.len(), 0..=limit.value),
                    );
                }
            }
        }
    }

    /// Applies the toolbox rules. A toolbox was built with its tools inside, so a run must ask for all of them, in
    /// order.
    fn check_toolbox(&self, profile: &Object<'a, Profile<'a>>, findings: &mut Findings) {
        let arena = Bump::new();
        let Some(tools) = toolbox(profile, &arena, findings) else { return };
        let asked = self.run.spec.tools();
        let difference =
            asked.iter().zip(&tools).enumerate().find(|(_, (asked, tool))| asked != tool);
        let count = signed(tools.len());
        let field_error = match difference {
            Some((index, (asked, tool))) => Err(FieldError::new(
                format_args!("{TOOL_REFS}/{index}"),
                any_of([tool.to_string().as_str()]),
                Some(&asked.to_string()),
            )),
            None => items(TOOL_REFS, asked.len(), count..=count),
        };
        let about =
            About::subject(&profile.meta.key.name).asked_at(profile.meta.key, &TOOLBOX_PATH);
        findings.check(ToolboxMismatch, self.run.meta.key, about, field_error);
    }
}

/// Returns the tools of a toolbox. Returns `None` if the profile is not a toolbox, or if its list cannot be read, which
/// adds a finding.
pub fn toolbox<'t>(
    profile: &Object<'t, Profile<'t>>,
    arena: &'t Bump,
    findings: &mut Findings,
) -> Option<Vec<Reference<'t>>> {
    (profile.meta.label(TOOLBOX_LABEL) == Some("true")).then_some(())?;
    let text = Value::Object(profile.meta.annotations).get(TOOLBOX_TOOLS).and_then(Value::as_str);
    let tools = text.and_then(|text| read_toolbox(text, arena));
    if tools.is_none() {
        findings.add(
            ToolboxUnreadable,
            profile.meta.key,
            About::NOTHING,
            FieldError::unshown(TOOLBOX_PATH, Form::ToolList),
        );
    }
    tools
}

fn read_toolbox<'t>(text: &'t str, arena: &'t Bump) -> Option<Vec<Reference<'t>>> {
    let Value::Array(list) = Parser::new(arena).strict(text.as_bytes()).ok()?.value else {
        return None;
    };
    items("", list.len(), 1..=MAX_TOOLS).ok()?;
    let read = |item: &Value<'t>| {
        let tool = Reading::of(*item, Shape::Exact, Reference::read).finish().ok()?;
        (REF_NAME.admits(tool.name) && (1..=64).contains(&tool.revision.len())).then_some(tool)
    };
    list.iter().map(read).collect()
}
