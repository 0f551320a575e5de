use std::path::Path;
use std::sync::Arc;
use std::{fmt, fs};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::{Deserialize, Serialize};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::{Identity, Role};
use crate::{Error, Result, Timestamp, durable};

const COMMON_NAME: &[u64] = &[2, 5, 4, 3];
const ORGANIZATIONAL_UNIT: &[u64] = &[2, 5, 4, 11];
pub(super) const DESCRIPTION: &[u64] = &[2, 5, 4, 13];
pub(super) const GENERATION_QUALIFIER: &[u64] = &[2, 5, 4, 44];

/// Half of a certificate's life, so that a user who calls twice a year never lapses.
const RENEW_WITHIN_MS: i64 = 183 * 24 * 3600 * 1000;

/// A private key, its certificate, and the certificate of the authority to trust.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Credentials(Arc<Parsed>);

struct Parsed {
    pem: String,
    key: PrivateKeyDer<'static>,
    certificate: CertificateDer<'static>,
    authority: CertificateDer<'static>,
    identity: Identity,
    expires: Timestamp,
}

impl Credentials {
    pub const FILE: &str = "credentials.pem";

    /// Reads the credentials that are kept in `folder`.
    pub fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(Self::FILE);
        let pem = fs::read_to_string(&path).map_err(Error::disk(&path))?;
        Self::try_from(pem).map_err(|error| Error::Invalid(format!("{}: {error}", path.display())))
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        durable::write(&folder.join(Self::FILE), self.pem().as_bytes())
    }

    pub fn identity(&self) -> &Identity {
        &self.0.identity
    }

    pub fn expires(&self) -> Timestamp {
        self.0.expires
    }

    pub fn due_for_renewal(&self) -> bool {
        self.0.expires.0 - Timestamp::now().0 < RENEW_WITHIN_MS
    }

    /// The key and the two certificates, in their shortest form.
    pub fn to_der(&self) -> [Vec<u8>; 3] {
        [self.0.key.secret_der(), &self.0.certificate, &self.0.authority].map(<[u8]>::to_vec)
    }

    pub fn from_der(parts: &[Vec<u8>; 3]) -> Result<Self> {
        let parts = ["PRIVATE KEY", "CERTIFICATE", "CERTIFICATE"].into_iter().zip(parts);
        let parts: Vec<_> = parts.map(|(tag, der)| pem::Pem::new(tag, der.clone())).collect();
        pem::encode_many(&parts).try_into()
    }

    pub(super) fn pem(&self) -> &str {
        &self.0.pem
    }

    pub(crate) fn key(&self) -> PrivateKeyDer<'static> {
        self.0.key.clone_key()
    }

    pub(crate) fn chain(&self) -> Vec<CertificateDer<'static>> {
        vec![self.0.certificate.clone()]
    }

    pub(crate) fn authority(&self) -> CertificateDer<'static> {
        self.0.authority.clone()
    }
}

impl TryFrom<String> for Credentials {
    type Error = Error;

    fn try_from(pem: String) -> Result<Self> {
        let parse = || {
            let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()?;
            let mut certificates = CertificateDer::pem_slice_iter(pem.as_bytes());
            let certificate = certificates.next()?.ok()?;
            let authority = certificates.next()?.ok()?;
            let identity = Identity::from_certificate(&certificate)?;
            let (_, parsed) = X509Certificate::from_der(&certificate).ok()?;
            let expires = Timestamp(parsed.validity().not_after.timestamp() * 1000);
            Some(Parsed { pem: pem.clone(), key, certificate, authority, identity, expires })
        };
        let expected = "expected a private key, its certificate and the cluster's certificate";
        parse().map(Arc::new).map(Self).ok_or_else(|| Error::Invalid(expected.to_owned()))
    }
}

impl From<Credentials> for String {
    fn from(credentials: Credentials) -> String {
        credentials.pem().to_owned()
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Credentials({})", self.identity().principal())
    }
}

impl Identity {
    pub(crate) fn from_certificate(der: &[u8]) -> Option<Self> {
        let (_, certificate) = X509Certificate::from_der(der).ok()?;
        let field = |arcs: &[u64]| {
            let oid = x509_parser::der_parser::Oid::from(arcs).ok()?;
            let mut fields = certificate.subject().iter_attributes();
            fields.find(|field| *field.attr_type() == oid)?.as_str().ok()
        };
        let role = field(ORGANIZATIONAL_UNIT)?;
        Some(Self {
            name: field(COMMON_NAME)?.into(),
            role: Role::ALL.into_iter().find(|known| known.as_str() == role)?,
            generation: field(GENERATION_QUALIFIER)?.parse().ok()?,
            lent_for: field(DESCRIPTION).map(str::to_owned),
        })
    }
}
