//! Reads the test files. Anything that would let a case pass without testing what it says is an error.

use std::collections::{BTreeMap, BTreeSet};

use celln_authz::{Component, Error, Escaped, Kind, Mistake, ObjectKey};
use celln_authz_manifests::{InputError, Manifests, Options, OwnDocument};
use serde_json::Value;
use serde_path_to_error::Segment;

use super::format::{self, PolicyTest};
use super::{Case, Invariant};
use crate::Folder;
use crate::schema::{pointer_step, schema_of, unknown_key};

/// Objects from a test file, each with its JSON Pointer in that file and its JSON.
type Objects = BTreeMap<ObjectKey, (String, Vec<u8>)>;

/// Everything that the test files hold.
#[derive(Default)]
pub struct Suite<'m> {
    /// The example runs, each with the verdict that it must get.
    pub cases: Vec<Case<'m>>,
    /// The rules that must hold for every namespace.
    pub invariants: Vec<Invariant<'m>>,
}

/// Reads the cases and invariants of every test file among the manifests.
///
/// # Errors
/// Fails if a test file is malformed or empty, repeats a name, names an object or a key that does not exist, or has a
/// case or an invariant that tests nothing. Also fails if the host cannot finish a call.
pub fn load<'m>(folder: &Folder<'m>, options: &Options) -> anyhow::Result<Suite<'m>> {
    let Folder { component, manifests, .. } = *folder;
    let mut suite = Suite::default();
    for file in manifests.test_files() {
        let reader = Reader { manifests, options, file };
        let test = reader.parse()?;
        reader.require(
            !test.cases.is_empty() || !test.invariants.is_empty(),
            "/cases",
            "this file has no cases and no invariants",
            "add one, or remove the file",
        )?;
        let shared = reader.objects("", test.objects.len())?;
        reader.check_shared(component, &shared)?;
        let mut names = BTreeSet::new();
        let mut check_name = |name: &String, path: &str| {
            let message = "an earlier case or invariant has this name";
            reader.require(
                names.insert(name.clone()),
                &format!("{path}/name"),
                message,
                "rename one of them",
            )
        };
        for (index, case) in test.cases.into_iter().enumerate() {
            let path = format!("/cases/{index}");
            check_name(&case.name, &path)?;
            suite.cases.push(reader.case(case, path, &shared)?);
        }
        if !test.invariants.is_empty() {
            reader.check_no_shared_rules(&shared)?;
        }
        for (index, invariant) in test.invariants.into_iter().enumerate() {
            let path = format!("/invariants/{index}");
            check_name(&invariant.name, &path)?;
            suite.invariants.push(Invariant::read(invariant, file, path, folder)?);
        }
    }
    Ok(suite)
}

struct Reader<'m, 'o> {
    manifests: &'m Manifests<'m>,
    options: &'o Options,
    file: OwnDocument<'m>,
}

impl<'m> Reader<'m, '_> {
    fn parse(&self) -> Result<PolicyTest, InputError> {
        serde_path_to_error::deserialize(self.file.to_value()).map_err(|error| {
            let step = |segment: &Segment| match segment {
                Segment::Seq { index } => format!("/{index}"),
                Segment::Map { key } | Segment::Enum { variant: key } => pointer_step(key),
                Segment::Unknown => String::new(),
            };
            let path: String = error.path().iter().map(step).collect();
            self.input_error(
                &path,
                &Escaped(&error.inner().to_string()).to_string(),
                "`schema PolicyTest` describes every key",
            )
        })
    }

    fn objects(&self, base: &str, count: usize) -> Result<Objects, InputError> {
        let mut objects = Objects::new();
        for path in (0..count).map(|index| format!("{base}/objects/{index}")) {
            let (key, json) = self.file.object(&path, self.options)?;
            let at = format!("{path}/kind");
            self.require(
                key.kind != Kind::Secret,
                &at,
                "a case needs no Secret",
                "every Secret is assumed to exist, unless the case has it under `remove`",
            )?;
            self.require(
                objects.insert(key, (path, json)).is_none(),
                &at,
                "an earlier object has this kind and name",
                "keep one of them",
            )?;
        }
        Ok(objects)
    }

    /// Checks that the file's shared objects are well formed. A case sends the component only those that its run can
    /// read, so a malformed one might otherwise never be noticed.
    fn check_shared(&self, component: &Component, shared: &Objects) -> anyhow::Result<()> {
        let mistake = match component
            .survey(&Vec::from_iter(shared.values().map(|(_, json)| json.clone())))
        {
            Err(Error::Mistake(mistake)) => Mistake { found: None, ..mistake },
            other => return Ok(other.map(drop)?),
        };
        let (message, path) =
            match mistake.index.and_then(|index| shared.iter().nth(index as usize)) {
                Some((key, (path, _))) => {
                    (mistake.message_about(&key.to_string()), format!("{path}{}", mistake.path))
                }
                None => (mistake.message(), "/objects".into()),
            };
        Err(self
            .input_error(&path, &message, "correct it: the cluster would refuse it as it is")
            .into())
    }

    /// Checks that a file with invariants has no policy, profile or tool of its own. Invariants do not see those
    /// objects, but a reader would think that they do.
    fn check_no_shared_rules(&self, shared: &Objects) -> Result<(), InputError> {
        shared.iter().try_for_each(|(key, (path, _))| {
            self.require(
                key.kind.is_namespaced() || key.kind == Kind::Namespace,
                &format!("{path}/kind"),
                "invariants are proved for the manifests, and would not see this object",
                "move it among the manifests, or move the invariants to a file of their own",
            )
        })
    }

    fn case(
        &self,
        case: format::Case,
        path: String,
        shared: &Objects,
    ) -> Result<Case<'m>, InputError> {
        let mut objects = self.objects(&path, case.objects.len())?;
        let existing = |key: &ObjectKey, at: &str| {
            let json = objects
                .get(key)
                .or(shared.get(key))
                .map(|(_, json)| json.clone())
                .or_else(|| self.manifests.json(key));
            json.ok_or_else(|| {
                self.input_error(
                    at,
                    &format!("there is no {key}"),
                    "correct the name, give `test` the folder that has it too, or add it under `objects`",
                )
            })
        };
        let run = self.key(&format!("AgentRun/{}", case.run), &format!("{path}/run"))?;
        existing(&run, &format!("{path}/run"))?;

        let mut removals = Vec::new();
        for (index, name) in case.remove.iter().enumerate() {
            let at = format!("{path}/remove/{index}");
            let key = self.key(name, &at)?;
            self.require(key != run, &at, "this is the run to evaluate", "remove another object")?;
            if key.kind != Kind::Secret {
                existing(&key, &at)?;
            }
            removals.push(key);
        }
        let mut patches = BTreeMap::new();
        for (name, patch) in case.patch {
            let at = format!("{path}/patch{}", pointer_step(&name));
            let patch = Value::Object(patch);
            let key = if name == "run" { run.clone() } else { self.key(&name, &at)? };
            self.check_patch(&key, &patch, &existing(&key, &at)?, &at)?;
            let is_new =
                !removals.contains(&key) && patches.insert(key, (at.clone(), patch)).is_none();
            self.require(
                is_new,
                &at,
                "the case also removes or patches this object",
                "keep one of the two",
            )?;
        }
        self.require(case.expect.asserts_something(), &format!("{path}/expect"), "this case expects nothing", "give `outcome`, `reason`, `findings`, `warnings`, or a value in `decision` or `runtimeLimits`")?;
        for key in readable(shared, &run)
            .into_iter()
            .chain(patches.keys().filter(|key| shared.contains_key(key)))
        {
            objects.entry(key.clone()).or_insert_with(|| shared[key].clone());
        }
        Ok(Case {
            name: case.name,
            run,
            file: self.file,
            path,
            objects,
            patches,
            removals,
            expect: case.expect,
        })
    }

    /// Checks that a patch keeps the object's identity and has only known keys. A misspelt key would change nothing,
    /// and the case would test the object as it was.
    fn check_patch(
        &self,
        key: &ObjectKey,
        patch: &Value,
        original: &[u8],
        at: &str,
    ) -> Result<(), InputError> {
        for fixed in ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"] {
            self.require(
                patch.pointer(fixed).is_none(),
                &format!("{at}{fixed}"),
                "a patch cannot make it another object",
                "write that object under `objects`",
            )?;
        }
        let original = serde_json::from_slice(original).unwrap_or_default();
        match unknown_key(patch, &original, schema_of(key.kind)) {
            Some(path) => Err(self.input_error(
                &format!("{at}{path}"),
                &format!("the kind {} has no `{}`", key.kind, celln_authz::field_name(&path)),
                "correct its spelling or indentation",
            )),
            None => Ok(()),
        }
    }

    fn key(&self, text: &str, at: &str) -> Result<ObjectKey, InputError> {
        let mut parts = text.split('/');
        let kind = parts.next().and_then(Kind::named);
        match (kind, Vec::from_iter(parts).as_slice()) {
            (Some(kind), [name]) => Ok(ObjectKey::new(kind, &self.options.namespace, name)),
            (Some(kind), [namespace, name]) if kind.is_namespaced() => {
                Ok(ObjectKey::new(kind, namespace, name))
            }
            _ => {
                let help = format!(
                    "write `Kind/name` or `Kind/namespace/name`. The kinds are {}",
                    Kind::ALL.map(Kind::name).join(", ")
                );
                Err(self.input_error(at, &format!("`{}` names no object", Escaped(text)), &help))
            }
        }
    }

    fn require(
        &self,
        holds: bool,
        path: &str,
        message: &str,
        help: &str,
    ) -> Result<(), InputError> {
        if holds { Ok(()) } else { Err(self.input_error(path, message, help)) }
    }

    fn input_error(&self, path: &str, message: &str, help: &str) -> InputError {
        InputError::new(message, help).at(self.file.position(path), "")
    }
}

/// Returns the objects that a run can read. A run reads no other run, and nothing in another namespace.
fn readable<'o>(objects: &'o Objects, run: &ObjectKey) -> Vec<&'o ObjectKey> {
    let of_kind = |kind| {
        let name = match kind {
            Kind::AgentRun => &run.name,
            Kind::Namespace => &run.namespace,
            _ => "",
        };
        let first = ObjectKey::new(kind, &run.namespace, name);
        objects.range(first.clone()..).map(|(key, _)| key).take_while(move |key| {
            (key.kind, &key.namespace) == (kind, &first.namespace)
                && (name.is_empty() || key.name == name)
        })
    };
    Kind::ALL.into_iter().flat_map(of_kind).collect()
}
