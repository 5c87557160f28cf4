//! TLS for servers, and for clients that trust pinned keys or authorities.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
pub use rustls::ClientConfig;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme};
use serde::Deserialize;

use crate::config::{ConfigFile, Spanned};
use crate::data_dir::DataDir;
use crate::secret;

/// The SHA-256 of a certificate's public key, so that a certificate renewed on the same key still matches.
pub type Pin = [u8; 32];

pub const SELF_SIGNED_FILE: &str = "tls.pem";

/// A `[tls]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsSection {
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Certificate {
    /// Made in the data folder on first use.
    SelfSigned,
    Files {
        certificate: PathBuf,
        key: PathBuf,
    },
}

pub struct Identity {
    pub server: Arc<ServerConfig>,
    pub pin: Pin,
}

impl Certificate {
    pub fn from_section(file: &ConfigFile, section: Spanned<TlsSection>) -> Result<Self> {
        match (&section.get_ref().certificate, &section.get_ref().key) {
            (Some(certificate), Some(key)) => Ok(Self::Files {
                certificate: file.resolve(certificate),
                key: file.resolve(key),
            }),
            (None, None) => Ok(Self::SelfSigned),
            _ => Err(file.error(
                section.span(),
                "give both certificate and key, or neither for a self-signed one",
            )),
        }
    }

    /// Those that the user supplies.
    pub fn files(&self) -> Vec<&Path> {
        match self {
            Self::SelfSigned => Vec::new(),
            Self::Files { certificate, key } => vec![certificate, key],
        }
    }

    /// Reads the files that it names, and writes none.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::SelfSigned => Ok(()),
            Self::Files { certificate, key } => Identity::read(certificate, key).map(drop),
        }
    }

    pub fn load(&self, data: &DataDir) -> Result<Identity> {
        let (certificate, key) = match self {
            Self::Files { certificate, key } => (certificate.clone(), key.clone()),
            Self::SelfSigned => {
                data.read_or_create(SELF_SIGNED_FILE, || Ok(self_signed()?.concat()))?;
                (data.join(SELF_SIGNED_FILE), data.join(SELF_SIGNED_FILE))
            }
        };
        Identity::read(&certificate, &key)
    }
}

/// A new certificate and its key, in PEM.
pub fn self_signed() -> Result<[String; 2]> {
    let made = rcgen::generate_simple_self_signed(["localhost".into(), "127.0.0.1".into()])?;
    Ok([made.cert.pem(), made.signing_key.serialize_pem()])
}

pub fn pin_of_file(certificate: &Path) -> Result<Pin> {
    pin_of(&read_certificates(certificate)?[0]).with_context(|| no_certificate(certificate))
}

impl Identity {
    pub fn read(certificate: &Path, key: &Path) -> Result<Self> {
        Self::new(read_certificates(certificate)?, read_key(key)?).map_err(|cause| {
            anyhow!(
                "{} does not go with {}: {cause}",
                key.display(),
                certificate.display()
            )
        })
    }

    pub fn from_pem([certificate, key]: &[String; 2]) -> Result<Self> {
        Self::new(
            vec![CertificateDer::from_pem_slice(certificate.as_bytes())?],
            PrivateKeyDer::from_pem_slice(key.as_bytes())?,
        )
    }

    fn new(chain: Vec<CertificateDer<'static>>, key: PrivateKeyDer<'static>) -> Result<Self> {
        let pin = pin_of(&chain[0])?;
        let server = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        Ok(Self {
            server: Arc::new(server),
            pin,
        })
    }
}

fn no_certificate(path: &Path) -> String {
    format!("{}: cannot read a PEM certificate", path.display())
}

/// At least one.
fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let chain: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .with_context(|| no_certificate(path))?;
    ensure!(!chain.is_empty(), no_certificate(path));
    Ok(chain)
}

fn read_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_file(path)
        .with_context(|| format!("{}: cannot read a PEM private key", path.display()))
}

/// Trusts the authorities in the file `ca`, or else the system's. `own` is a certificate and its key, for a server that
/// asks for one.
pub fn verifying_client(ca: Option<&Path>, own: Option<(&Path, &Path)>) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    match ca {
        Some(ca) => ensure!(
            roots.add_parsable_certificates(read_certificates(ca)?).0 > 0,
            no_certificate(ca)
        ),
        None => _ = roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs),
    }
    let client = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    Ok(match own {
        Some((certificate, key)) => {
            client.with_client_auth_cert(read_certificates(certificate)?, read_key(key)?)?
        }
        None => client.with_no_client_auth(),
    })
}

#[expect(deprecated, reason = "the other provider needs cmake to build")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::ring::default_provider())
}

fn pin_of(certificate: &CertificateDer<'_>) -> Result<Pin, rustls::Error> {
    Ok(secret::digest(
        rustls::server::ParsedCertificate::try_from(certificate)?.subject_public_key_info(),
    ))
}

/// Trusts the holders of these keys and nobody else; with no pin, nobody. Names and dates are not checked: the pin is the
/// stronger statement, and a hub whose clock says 1970 must still reach the cloud to learn the time.
pub fn pinned_client(pins: impl IntoIterator<Item = Pin>) -> Result<ClientConfig> {
    Ok(ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Pinned {
            pins: pins.into_iter().collect(),
            provider: provider(),
        }))
        .with_no_client_auth())
}

#[derive(Debug)]
struct Pinned {
    pins: Vec<Pin>,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.pins.contains(&pin_of(end_entity)?) {
            return Ok(ServerCertVerified::assertion());
        }
        Err(rustls::Error::General(
            "the server's certificate is not the one that the join token pinned; check the url, or enrol again if the \
             cloud has a new key"
                .into(),
        ))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider
            .signature_verification_algorithms
            .supported_schemes()
    }
}
