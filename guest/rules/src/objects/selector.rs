//! Reads and applies a policy's `namespaceSelector`, which is a Kubernetes label selector.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::Requirement;
use crate::field_error::{Checked, FieldErrors, absent, matches, one_of, present};
use crate::json::{Fields, Member, Path, Texts, Value};
use crate::pattern::{LABEL_KEY, LABEL_VALUE};

const OPERATORS: [&str; 4] = ["In", "NotIn", "Exists", "DoesNotExist"];

pub struct Selector<'a> {
    is_present: bool,
    labels: &'a [Member<'a>],
    expressions: Vec<Expression<'a>>,
}

struct Expression<'a> {
    key: &'a str,
    operator: &'a str,
    values: Texts<'a>,
}

impl<'a> Selector<'a> {
    pub fn read(policy: &mut Fields<'a, '_>) -> Self {
        let selector = policy.nullable_object("namespaceSelector", |selector| Self {
            is_present: true,
            labels: selector.text_map("matchLabels"),
            expressions: selector.objects("matchExpressions", |expression| Expression {
                key: expression.text("key"),
                operator: expression.text("operator"),
                values: expression.texts("values"),
            }),
        });
        selector.unwrap_or(Self { is_present: false, labels: &[], expressions: Vec::new() })
    }

    /// Returns what makes the selector invalid. The paths are relative to the selector.
    pub fn errors(&self) -> FieldErrors {
        let mut errors = FieldErrors::default();
        errors.add(present("", self.is_present));
        let labels = Path::Root.member("matchLabels");
        for (key, value) in self.required_labels() {
            errors.add(matches(labels.member(key), key, LABEL_KEY));
            errors.add(matches(labels.member(key), value, LABEL_VALUE));
        }
        let expressions = Path::Root.member("matchExpressions");
        for (index, expression) in self.expressions.iter().enumerate() {
            let path = expressions.item(index);
            let values = path.member("values");
            errors.add(matches(path.member("key"), expression.key, LABEL_KEY));
            errors.add(expression.check_operator(&path));
            for (index, value) in expression.values.iter().enumerate() {
                errors.add(matches(values.item(index), value, LABEL_VALUE));
            }
        }
        errors
    }

    pub fn required_labels(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        self.labels.iter().filter_map(|(key, value)| Some((*key, value.as_str()?)))
    }

    /// Returns a list of distinct labels for each `In` expression that has at most 64 values. A selected namespace must
    /// have one label from each list.
    pub fn choices(&self) -> impl Iterator<Item = Vec<(&'a str, &'a str)>> {
        let short = self
            .expressions
            .iter()
            .filter(|expression| expression.operator == "In" && expression.values.len() <= 64);
        short.map(|expression| {
            BTreeSet::from_iter(expression.values.iter())
                .into_iter()
                .map(|value| (expression.key, value))
                .collect()
        })
    }

    /// Returns whether the selector matches these labels. The selector must have no errors.
    pub fn selects(&self, labels: &[Member<'_>]) -> bool {
        let label = |key| Value::Object(labels).get(key).and_then(Value::as_str);
        self.required_labels().all(|(key, value)| label(key) == Some(value))
            && self.expressions.iter().all(|expression| expression.holds(label(expression.key)))
    }

    /// Describes the selector as one requirement for each label key. Together they match what [`Self::selects`] does.
    pub fn requirements(&self) -> Vec<Requirement> {
        let mut by_key = BTreeMap::<_, UnmetCounts<'_>>::new();
        for (key, value) in self.required_labels() {
            by_key.entry(key).or_default().add("In", [value]);
        }
        for Expression { key, operator, values } in &self.expressions {
            by_key.entry(key).or_default().add(operator, values.iter());
        }
        let requirement =
            |(key, UnmetCounts { absent, others, listed }): (&str, UnmetCounts<'_>)| {
                let exceptions =
                    listed.into_iter().filter(|(_, more)| (others + more == 0) != (others == 0));
                Requirement {
                    key: key.into(),
                    admits_absent: absent == 0,
                    admits_others: others == 0,
                    exceptions: exceptions.map(|(value, _)| value.into()).collect(),
                }
            };
        by_key.into_iter().map(requirement).collect()
    }
}

/// The number of conditions on one label key that each possible value leaves unmet. Counting keeps the work linear for
/// a selector with many values.
#[derive(Default)]
struct UnmetCounts<'a> {
    absent: i64,
    others: i64,
    /// The difference between each listed value's count and `others`, which may be negative.
    listed: BTreeMap<&'a str, i64>,
}

impl<'a> UnmetCounts<'a> {
    fn add(&mut self, operator: &str, values: impl IntoIterator<Item = &'a str>) {
        let fails = |is_present, is_listed| i64::from(!holds(operator, is_present, is_listed));
        self.absent += fails(false, false);
        self.others += fails(true, false);
        for value in BTreeSet::from_iter(values) {
            *self.listed.entry(value).or_default() += fails(true, true) - fails(true, false);
        }
    }
}

impl Expression<'_> {
    fn check_operator(&self, path: &Path<'_>) -> Checked {
        one_of(path.member("operator"), self.operator, &OPERATORS)?;
        let check = if matches!(self.operator, "In" | "NotIn") { present } else { absent };
        check(path.member("values"), !self.values.is_empty())
    }

    fn holds(&self, label: Option<&str>) -> bool {
        holds(
            self.operator,
            label.is_some(),
            label.is_some_and(|value| self.values.contains(value)),
        )
    }
}

fn holds(operator: &str, is_present: bool, is_listed: bool) -> bool {
    match operator {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => is_present,
        _ => !is_present,
    }
}
