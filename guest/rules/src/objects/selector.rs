//! A policy's `namespaceSelector`: a Kubernetes label selector.

use super::Meta;
use crate::flaw::{Checked, Flaws, absent, matches, one_of, present};
use crate::json::{Fields, Member, Path, Texts};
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

    /// Paths are from the selector.
    pub fn flaws(&self) -> Flaws {
        let mut flaws = Flaws::default();
        flaws.add(present("", self.is_present));
        let labels = Path::Root.member("matchLabels");
        for (key, value) in self.required_labels() {
            flaws.add(matches(labels.member(key), key, LABEL_KEY));
            flaws.add(matches(labels.member(key), value, LABEL_VALUE));
        }
        let expressions = Path::Root.member("matchExpressions");
        for (index, expression) in self.expressions.iter().enumerate() {
            let path = expressions.item(index);
            let values = path.member("values");
            flaws.add(matches(path.member("key"), expression.key, LABEL_KEY));
            flaws.add(expression.check_operator(&path));
            for (index, value) in expression.values.iter().enumerate() {
                flaws.add(matches(values.item(index), value, LABEL_VALUE));
            }
        }
        flaws
    }

    pub fn required_labels(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        self.labels.iter().filter_map(|(key, value)| Some((*key, value.as_str()?)))
    }

    /// For a selector without flaws.
    pub fn selects(&self, namespace: &Meta<'_>) -> bool {
        self.required_labels().all(|(key, value)| namespace.label(key) == Some(value))
            && self
                .expressions
                .iter()
                .all(|expression| expression.holds(namespace.label(expression.key)))
    }
}

impl Expression<'_> {
    fn check_operator(&self, path: &Path<'_>) -> Checked {
        one_of(path.member("operator"), self.operator, &OPERATORS)?;
        let check = if matches!(self.operator, "In" | "NotIn") { present } else { absent };
        check(path.member("values"), !self.values.is_empty())
    }

    fn holds(&self, label: Option<&str>) -> bool {
        let is_listed = label.is_some_and(|value| self.values.contains(value));
        match self.operator {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => label.is_some(),
            _ => label.is_none(),
        }
    }
}
