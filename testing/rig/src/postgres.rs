use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs};

use rustix::process::{Signal, geteuid};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_postgres::{Client, NoTls};

use crate::tls::IDENTITY;
use crate::{Process, eventually, free_port};

/// The ID of the user `nobody`, who runs the server when the tests run as root, because PostgreSQL refuses root.
const NOBODY: u32 = 65534;

/// A PostgreSQL server with its default durability settings.
pub struct Postgres {
    server: Option<Process>,
    pub port: u16,
    pub folder: TempDir,
}

impl Postgres {
    pub async fn start() -> Self {
        let mut postgres =
            Self { server: None, port: free_port(), folder: TempDir::new().unwrap() };
        if geteuid().is_root() {
            chown(&postgres.folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let initdb = postgres
            .command("initdb")
            .args(["--auth=trust", "--username=ledger", "--encoding=UTF8", "--no-sync"])
            .status();
        assert!(initdb.expect("PostgreSQL is installed; see CONTRIBUTING.md").success());
        postgres.restart().await;
        postgres
    }

    pub fn url(port: u16) -> String {
        format!("postgres://ledger:password-marker@127.0.0.1:{port}/postgres")
    }

    /// Stops the server without a checkpoint, as a crash would.
    pub fn stop(&mut self) {
        self.server = None;
    }

    pub async fn restart(&mut self) {
        self.stop();
        let mut server = self.command("postgres");
        server.args(["-h", "127.0.0.1", "-k", "", "-p", &self.port.to_string()]);
        self.server = Some(Process::start(&mut server, Signal::QUIT));
        eventually("PostgreSQL starts", async || {
            tokio_postgres::connect(&Self::url(self.port), NoTls).await.is_ok()
        })
        .await;
    }

    pub async fn client(&self) -> Client {
        Self::client_at(self.port).await
    }

    pub async fn client_at(port: u16) -> Client {
        let (client, connection) = tokio_postgres::connect(&Self::url(port), NoTls).await.unwrap();
        tokio::spawn(connection);
        client
    }

    /// Restarts the server so that it also accepts TLS, with a certificate for `localhost` and 127.0.0.1.
    pub async fn offer_tls(&mut self) {
        for (name, pem) in [
            ("server.crt", IDENTITY.cert.pem()),
            ("server.key", IDENTITY.signing_key.serialize_pem()),
        ] {
            let file = self.folder.path().join(name);
            fs::write(&file, pem).unwrap();
            fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
            chown(&file, geteuid().is_root().then_some(NOBODY), None).unwrap();
        }
        self.client().await.batch_execute("ALTER SYSTEM SET ssl = on").await.unwrap();
        self.restart().await;
    }

    fn command(&self, program: &str) -> Command {
        // Debian keeps the server's programs off the PATH.
        let debian = fs::read_dir("/usr/lib/postgresql")
            .into_iter()
            .flatten()
            .map(|version| version.unwrap().path().join("bin"));
        let folders =
            env::split_paths(&env::var_os("PATH").unwrap()).chain(debian).collect::<Vec<PathBuf>>();
        let mut command = Command::new(
            folders
                .iter()
                .map(|folder| folder.join(program))
                .find(|path| path.exists())
                .unwrap_or(program.into()),
        );
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
            .current_dir(&self.folder)
            .env("LC_ALL", "C")
            .arg("-D")
            .arg(self.folder.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command
    }
}

/// A running PgBouncer in transaction mode, with fewer server connections than its clients will want.
pub struct PgBouncer {
    _process: Process,
    pub port: u16,
}

impl PgBouncer {
    pub async fn start(postgres: &Postgres) -> Self {
        let port = free_port();
        let file = postgres.folder.path().join("pgbouncer.ini");
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=ledger\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n",
            postgres.port
        );
        fs::write(&file, settings).unwrap();
        // Debian keeps PgBouncer off an ordinary user's PATH.
        let mut command = Command::new("pgbouncer");
        command
            .env("PATH", format!("{}:/usr/sbin", env::var("PATH").unwrap()))
            .arg(file)
            .stderr(Stdio::null());
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        let process = Process::start(&mut command, Signal::KILL);
        eventually("PgBouncer starts", async || {
            TcpStream::connect(("127.0.0.1", port)).await.is_ok()
        })
        .await;
        Self { _process: process, port }
    }
}

/// A proxy that cuts the connection at every seventh COMMIT. It alternates between cutting just before the server gets
/// the COMMIT and just after, so that the client cannot tell which happened.
pub struct CommitCuttingProxy {
    pub port: u16,
    /// The number of commits that are still to be cut.
    pub cuts: Arc<AtomicUsize>,
}

impl CommitCuttingProxy {
    pub async fn start(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), cuts: Arc::default() };
        let cuts = Arc::clone(&proxy.cuts);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, server_port, Arc::clone(&cuts)));
            }
        });
        proxy
    }
}

async fn relay(
    mut client: TcpStream,
    server_port: u16,
    cuts: Arc<AtomicUsize>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", server_port)).await?;
    [&client, &server].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
    let mut up = vec![0; 1 << 20];
    let mut down = vec![0; 1 << 16];
    let mut commits = 0;
    loop {
        tokio::select! {
            length = server.read(&mut down) => match length? {
                0 => return Ok(()),
                length => client.write_all(&down[..length]).await?,
            },
            length = client.read(&mut up) => {
                let bytes = &up[..length?];
                let is_commit = bytes.ends_with(b"COMMIT\0");
                commits += usize::from(is_commit);
                let take_cut = || cuts.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).ok();
                let cut = (is_commit && commits % 7 == 0).then(take_cut).flatten();
                if bytes.is_empty() || cut.is_some_and(|left| left % 2 == 0) {
                    return Ok(());
                }
                server.write_all(bytes).await?;
                if cut.is_some() {
                    drop(client);
                    server.shutdown().await?;
                    return server.read_to_end(&mut down).await.map(drop);
                }
            }
        }
    }
}
