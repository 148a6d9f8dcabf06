//! The HTTP client for an API server. The kube crate's own client is not used, because it reads the proxy variables
//! differently from kubectl.

use anyhow::{Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Uri;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::retry::RetryPolicy;
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use percent_encoding::percent_decode_str;
use tower::{BoxError, Service, ServiceBuilder};

pub fn client(config: &Config, proxy: Option<Uri>) -> Result<Client> {
    // kube builds its TLS configuration on the process's default provider.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let Some(proxy) = proxy else { return client_over(tcp, config) };
    let login = proxy.authority().and_then(|authority| authority.as_str().rsplit_once('@'));
    let login = login.map(|(login, _)| {
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        [user, password].map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned())
    });
    match proxy.scheme_str() {
        Some("http" | "https") => {
            let mut tunnel = Tunnel::new(proxy, config.rustls_https_connector_with_connector(tcp)?);
            if let Some(login) = login {
                tunnel = tunnel
                    .with_auth(format!("Basic {}", STANDARD.encode(login.join(":"))).parse()?);
            }
            client_over(tunnel, config)
        }
        Some("socks5" | "socks5h") => {
            let socks = SocksV5::new(proxy, tcp);
            client_over(
                login
                    .into_iter()
                    .fold(socks, |socks, [user, password]| socks.with_auth(user, password)),
                config,
            )
        }
        _ => bail!("a proxy's scheme must be http, https or socks5"),
    }
}

fn client_over<C>(connector: C, config: &Config) -> Result<Client>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: Into<BoxError>,
{
    let connections = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build::<_, Body>(config.rustls_https_connector_with_connector(connector)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .retry(RetryPolicy::server_retry())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(connections);
    Ok(Client::new(service, &config.default_namespace))
}
