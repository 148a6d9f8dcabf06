//! TLS 1.2 or later, for the listener and for outgoing connections.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

use super::Settings;

pub fn acceptor(settings: &mut Settings) -> Result<Option<TlsAcceptor>> {
    let (chain, key) = match (settings.path("tlsCertificateFile")?, settings.secret("tlsKeyFile")?)
    {
        (None, None) => return Ok(None),
        (Some(chain), Some(key)) => (chain, key),
        _ => bail!("`tlsCertificateFile` and `tlsKeyFile` go together"),
    };
    let chain = certificates(&chain).context("`tlsCertificateFile`")?;
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
        .map_err(|_| anyhow!("`tlsKeyFile` holds no private key in PEM"))?;
    let builder = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?;
    let config = builder
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .context("`tlsKeyFile` does not suit `tlsCertificateFile`")?;
    Ok(Some(Arc::new(config).into()))
}

/// Trusts the system's authorities, and those in a file. Certificates are always verified.
pub fn client_config(authorities: Option<&Path>) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    for certificate in authorities.map(certificates).transpose()?.unwrap_or_default() {
        roots.add(certificate)?;
    }
    let builder = ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Vec<_> = CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read `{}`", file.display()))?;
    ensure!(!certificates.is_empty(), "`{}` holds no certificate in PEM", file.display());
    Ok(certificates)
}
