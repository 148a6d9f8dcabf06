//! TLS 1.2 or later, for the listener and for outgoing connections. Certificates follow their files.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, WebPkiServerVerifier};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme};
use tokio_rustls::TlsAcceptor;

use crate::{Watched, Watcher, read_secret};

/// Builds the listener's TLS acceptor. A certificate that does not match its key is an error, so a half-finished
/// renewal leaves the old pair in force.
pub fn acceptor(chain_file: &Path, key_file: &Path) -> Result<TlsAcceptor> {
    let chain = certificates(chain_file).context("`tlsCertificateFile`")?;
    let key = PrivateKeyDer::from_pem_slice(read_secret("tlsKeyFile", key_file)?.as_bytes())
        .map_err(|_| anyhow!("`tlsKeyFile` holds no private key in PEM"))?;
    let config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .context("`tlsKeyFile` does not suit `tlsCertificateFile`")?;
    Ok(Arc::new(config).into())
}

/// Returns a client configuration that trusts the system's authorities, and those in the file that the setting `key`
/// names.
///
/// # Errors
/// The file cannot be read, or holds no certificate or an invalid one.
pub fn client_config(
    key: &'static str,
    authorities: Option<&Path>,
    files: &mut Watcher,
) -> Result<ClientConfig> {
    let mut system = RootCertStore::empty();
    system.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let builder = ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?;
    let Some(file) = authorities.map(Path::to_owned) else {
        return Ok(builder.with_root_certificates(system).with_no_client_auth());
    };
    let verifier = files.watch(vec![file.clone()], move || {
        verifier(system.clone(), &file).with_context(|| format!("`{key}`"))
    })?;
    let mut config = builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(CurrentAuthorities(verifier)))
        .with_no_client_auth();
    // A resumed session is not verified again, and so would outlive an authority that was withdrawn.
    config.resumption = Resumption::disabled();
    Ok(config)
}

/// Returns whether a request failed because the server's certificate was not trusted.
pub fn is_certificate_error(error: &(dyn std::error::Error + 'static)) -> bool {
    // An I/O error leaves what it wraps out of its chain of sources.
    let wrapped = error.downcast_ref::<std::io::Error>().and_then(|error| error.get_ref());
    matches!(error.downcast_ref(), Some(rustls::Error::InvalidCertificate(_)))
        || wrapped.map(|inner| inner as _).or(error.source()).is_some_and(is_certificate_error)
}

fn verifier(mut roots: RootCertStore, file: &Path) -> Result<Arc<WebPkiServerVerifier>> {
    for certificate in certificates(file)? {
        roots.add(certificate)?;
    }
    Ok(WebPkiServerVerifier::builder_with_provider(roots.into(), default_provider().into())
        .build()?)
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Vec<_> = CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read `{}`", file.display()))?;
    ensure!(!certificates.is_empty(), "`{}` holds no certificate in PEM", file.display());
    Ok(certificates)
}

/// A verifier that hands every check to rustls's own, built from the authorities that the file currently holds.
struct CurrentAuthorities(Watched<Arc<WebPkiServerVerifier>>);

impl fmt::Debug for CurrentAuthorities {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("CurrentAuthorities")
    }
}

impl ServerCertVerifier for CurrentAuthorities {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.0.latest().verify_server_cert(certificate, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.get().verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.get().verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.get().supported_verify_schemes()
    }
}
