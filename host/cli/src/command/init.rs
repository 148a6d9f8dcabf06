use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use celln_authz::Escaped;
use celln_authz_authoring::starter::FILES;
use serde_json::json;

use super::Status;
use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    /// It is made if it is missing. No file is ever replaced
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Write keys, tokens and settings for services that work together on this machine, in place of policies
    #[cfg(feature = "services")]
    #[arg(long)]
    services: bool,
}

impl Arguments {
    pub fn run(self, output: &mut Output) -> Result<Status> {
        #[cfg(feature = "services")]
        if self.services {
            return self.write_services(output);
        }
        let files = FILES.map(|(name, text)| (self.folder.join(name), text));
        for (file, _) in &files {
            ensure!(
                file.symlink_metadata().is_err(),
                "`{}` exists, so nothing was written",
                file.display()
            );
        }
        for (file, text) in &files {
            let write = || {
                fs::create_dir_all(file.parent().unwrap_or(file))?;
                std::io::Write::write_all(&mut fs::File::create_new(file)?, text.as_bytes())
            };
            write().with_context(|| format!("cannot write `{}`", file.display()))?;
        }
        // Tests and quotas are not Kubernetes objects, so kubectl would refuse to apply the whole folder.
        let objects = files.iter().filter(|(_, text)| !text.contains("apiVersion: celln-authz/"));
        let apply: String = objects
            .map(|(file, _)| Ok(format!(" -f {}", shlex::try_quote(&file.to_string_lossy())?)))
            .collect::<Result<_>>()?;
        let names = files.map(|(file, _)| file.display().to_string());
        output.result(&json!({"files": names}), || {
            let folder = Escaped(&self.folder.display().to_string()).to_string();
            let written: String =
                names.iter().map(|name| format!("wrote {}\n", Escaped(name))).collect();
            format!(
                "{written}\nTry these, each after `celln-authz`:\n  \
                 effective {folder}  what each namespace may use\n  \
                 test {folder}       the cases in tests/\n  \
                 lint {folder}       faults and hazards\n\
                 Keep a copy before you edit, and `diff COPY {folder}` shows what the edit allows.\n\n\
                 To apply it to a cluster that has Sympozium, with its example runs:\n  \
                 kubectl apply{}",
                Escaped(&apply)
            )
        })?;
        Ok(Status::Allowed)
    }

    #[cfg(feature = "services")]
    fn write_services(&self, output: &mut Output) -> Result<Status> {
        let config = |name: &str| {
            let file = self.folder.join(format!("{name}.yaml"));
            anyhow::Ok(format!("--config {}", shlex::try_quote(&file.to_string_lossy())?))
        };
        let start = celln_authz_demo::SERVERS
            .iter()
            .map(|name| Ok(format!("celln-authz serve {name} {}", config(name)?)));
        let start = start.collect::<Result<Vec<_>>>()?;
        let run = format!("celln-authz run demo/first {}", config("run")?);
        let names = Vec::from_iter(
            celln_authz_demo::write_services(&self.folder)?
                .iter()
                .map(|file| file.display().to_string()),
        );
        output.result(&json!({"files": names, "start": start, "run": run}), || {
            let written = String::from_iter(names.iter().map(|name| format!("wrote {}\n", Escaped(name))));
            let start = String::from_iter(start.iter().map(|command| format!("  {} &\n", Escaped(command))));
            format!(
                "{written}\nStart the servers. Each prints its URL when it is ready:\n{start}\nThen take a run through them:\n  {}",
                Escaped(&run)
            )
        })?;
        Ok(Status::Allowed)
    }
}
