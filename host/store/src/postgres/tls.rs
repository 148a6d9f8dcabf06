//! The TLS files that a connection string names. A server's certificate is always verified.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};

#[derive(Default)]
pub struct TlsOptions {
    pub authorities: Option<PathBuf>,
    pub revocations: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// Whether the server's certificate must match its host name. This applies only with `authorities`: a public
    /// authority signs for anyone, so without them the name is always checked.
    pub checks_name: bool,
}

impl TlsOptions {
    pub fn client_config(&self, mut config: ClientConfig) -> Result<ClientConfig> {
        let provider = Arc::clone(config.crypto_provider());
        if let Some(file) = &self.authorities {
            let mut roots = RootCertStore::empty();
            read_all(file)
                .context("`sslrootcert`")?
                .into_iter()
                .try_for_each(|root| roots.add(root))?;
            let revocations =
                self.revocations.as_deref().map(read_all).transpose().context("`sslcrl`")?;
            let verifier =
                WebPkiServerVerifier::builder_with_provider(roots.into(), Arc::clone(&provider))
                    .with_crls(revocations.unwrap_or_default())
                    .build()
                    .context("`sslrootcert`")?;
            let verifier =
                if self.checks_name { verifier as _ } else { Arc::new(AnyName(verifier)) as _ };
            config.dangerous().set_certificate_verifier(verifier);
        } else if self.revocations.is_some() {
            bail!("`sslcrl` needs `sslrootcert`");
        }
        match (&self.certificate, &self.key) {
            (None, None) => {}
            (Some(certificate), Some(key)) => {
                let key = PrivateKeyDer::from_pem_file(key)
                    .ok()
                    .context("`sslkey` is no private key in PEM")?;
                let identity = CertifiedKey::from_der(
                    read_all(certificate).context("`sslcert`")?,
                    key,
                    &provider,
                )?;
                config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
            }
            _ => bail!("`sslcert` and `sslkey` go together"),
        }
        Ok(config)
    }
}

fn read_all<T: PemObject>(file: &Path) -> Result<Vec<T>> {
    let items = T::pem_file_iter(file).and_then(Iterator::collect);
    items.with_context(|| format!("cannot read `{}`", file.display()))
}

/// The verifier for `verify-ca`. The certificate must come from the named authority, and may be for any host.
#[derive(Debug)]
struct AnyName(Arc<WebPkiServerVerifier>);

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        // The name is the last thing that rustls checks, so this error means that the chain holds.
        match self.0.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            Err(rustls::Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) => Ok(ServerCertVerified::assertion()),
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
