//! Lists what `eval` assumed in order to judge a draft, so that the user is told.

use celln_authz::{Escaped, Kind, ObjectKey, Place};
use celln_authz_manifests::stand_in_uid;

use super::Evaluation;

pub struct Assumption {
    pub code: &'static str,
    pub message: String,
    pub at: Place,
}

impl Assumption {
    pub const SECRET_EXISTS: &str = "secret-assumed";
    pub const SAME_TOOLS: &str = "tools-assumed";
    pub const STAND_IN: &str = "stand-in";
}

impl Evaluation<'_> {
    /// Returns every assumption that the verdict rests on. An accept rests on those behind all of its decision. A
    /// refusal rests on no made-up value except the run's name.
    pub fn assumptions(&self) -> Vec<Assumption> {
        let Ok(resolution) = &self.verdict else {
            return self.stand_ins(self.run).into_iter().collect();
        };
        let objects = || resolution.read_set.iter().map(|read| &read.object);
        let source = resolution.decision.route.credential_source.as_ref();
        let secret = source
            .map(|source| ObjectKey::new(Kind::Secret, &self.run.namespace, &source.secret_name));
        let connection = objects().find(|object| object.kind == Kind::ModelConnection);
        let assumed = secret.as_ref().filter(|secret| self.assumed.has(secret)).zip(connection);
        let assumed = assumed.map(|(secret, connection)| Assumption {
            code: Assumption::SECRET_EXISTS,
            message: format!("{secret} is not among the files, and is assumed to exist with the stand-in uid `{}`", stand_in_uid(secret)),
            at: Place { object: connection.clone(), path: "/spec/secretRef".into() },
        });
        let same_tools = objects().find(|object| object.kind == Kind::AgentRunTurn && !resolution.tools.is_empty()).map(|turn| Assumption {
            code: Assumption::SAME_TOOLS,
            message: "each tool is assumed to have the `uid` and spec that it had at the run's start, which no decision records".into(),
            at: Place { object: turn.clone(), path: String::new() },
        });
        assumed
            .into_iter()
            .chain(same_tools)
            .chain(objects().chain(&secret).filter_map(|object| self.stand_ins(object)))
            .collect()
    }

    fn stand_ins(&self, object: &ObjectKey) -> Option<Assumption> {
        let stand_ins = self.places.manifests.stand_ins(object).iter();
        let values: Vec<_> = stand_ins
            .map(|made_up| format!("{} `{}`", made_up.field, Escaped(&made_up.value)))
            .collect();
        (!values.is_empty()).then(|| Assumption {
            code: Assumption::STAND_IN,
            message: format!("{object} has the stand-in {}", values.join(" and ")),
            at: Place { object: object.clone(), path: "/metadata".into() },
        })
    }
}
