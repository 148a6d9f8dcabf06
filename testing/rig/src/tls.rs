use std::sync::{Arc, LazyLock};

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::PrivateKeyDer;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

/// A self-signed certificate for `localhost` and 127.0.0.1, with its key.
pub static IDENTITY: LazyLock<rcgen::CertifiedKey<rcgen::KeyPair>> = LazyLock::new(|| {
    let _ = default_provider().install_default();
    rcgen::generate_simple_self_signed(["localhost".into(), "127.0.0.1".into()]).unwrap()
});

pub fn acceptor() -> tokio_rustls::TlsAcceptor {
    let chain = vec![IDENTITY.cert.der().clone()];
    let key = PrivateKeyDer::Pkcs8(IDENTITY.signing_key.serialize_der().into());
    Arc::new(
        ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap(),
    )
    .into()
}

/// Returns a client configuration that trusts only [`IDENTITY`].
pub fn client_config() -> ClientConfig {
    let mut roots = RootCertStore::empty();
    roots.add(IDENTITY.cert.der().clone()).unwrap();
    ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth()
}

/// Returns a new self-signed certificate for 127.0.0.1 and its key, both in PEM.
pub fn new_identity() -> (String, String) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    (identity.cert.pem(), identity.signing_key.serialize_pem())
}

pub fn client() -> reqwest::Client {
    let idle_time = std::time::Duration::from_secs(2);
    reqwest::Client::builder()
        .tls_backend_preconfigured(client_config())
        .no_proxy()
        .retry(reqwest::retry::never())
        .pool_idle_timeout(idle_time)
        .build()
        .unwrap()
}

/// Returns a certificate for `localhost`, in PEM. No server has its key.
pub fn other_certificate() -> String {
    rcgen::generate_simple_self_signed(["localhost".into()]).unwrap().cert.pem()
}
