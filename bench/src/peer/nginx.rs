//! Runs nginx as a provider or an executor that answers at once, or as a bare proxy.

use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use celln_authz_rig::{Process, Signal, free_port};
use tempfile::TempDir;

const ANSWER: &str = r#"{"choices":[{"message":{"role":"assistant","content":"Yes."}}],"usage":{"completion_tokens":2}}"#;

pub struct Nginx {
    pub url: String,
    _process: Process,
    _folder: TempDir,
}

impl Nginx {
    pub fn provider() -> Result<Self> {
        Self::start("", &format!("default_type application/json; return 200 '{ANSWER}';"))
    }

    /// Starts an executor that answers each of the protocol's methods with the file of that name in `answers`.
    pub fn executor(answers: &Path) -> Result<Self> {
        Self::start(
            "",
            &format!(
                "rewrite ^/v1/executor(.*) $1 break; root {}; open_file_cache max=8; error_page 405 =200 $uri;",
                answers.display()
            ),
        )
    }

    pub fn proxy(provider: &Self) -> Result<Self> {
        let address = provider.url.trim_start_matches("http://");
        let upstream = format!(
            "upstream provider {{ server {address}; keepalive 512; keepalive_requests 100000000; }}"
        );
        Self::start(
            &upstream,
            r#"proxy_pass http://provider; proxy_http_version 1.1; proxy_set_header Connection "";"#,
        )
    }

    fn start(upstream: &str, location: &str) -> Result<Self> {
        let folder = TempDir::new()?;
        let address = format!("127.0.0.1:{}", free_port());
        let config = format!(
            "daemon off; pid nginx.pid; worker_processes auto; events {{ worker_connections 4096; }}
             http {{ access_log off; keepalive_requests 100000000; client_body_buffer_size 1m; {upstream}
                     server {{ listen {address} backlog=4096; location / {{ {location} }} }} }}"
        );
        fs::write(folder.path().join("nginx.conf"), config)?;
        let process = Process::start(
            Command::new("nginx")
                .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
                .arg(folder.path()),
            Signal::TERM,
        );
        while TcpStream::connect(&address).is_err() {
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(Self { url: format!("http://{address}"), _process: process, _folder: folder })
    }
}
