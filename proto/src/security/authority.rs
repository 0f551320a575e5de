use std::fs;
use std::path::Path;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use time::{Duration, OffsetDateTime};

use super::credentials::{DESCRIPTION, GENERATION_QUALIFIER};
use super::{Credentials, Identity, Role, Signer, TokenKey};
use crate::rpc::ServerName;
use crate::{Error, Result, durable};

/// Certificates start this early, so that a machine whose clock is behind accepts a new one.
const BACKDATED: Duration = Duration::days(2);
const AUTHORITY_LIFETIME: Duration = Duration::days(50 * 365);
const LIFETIME: Duration = Duration::days(365);

/// The cluster's certificate authority. Whoever holds it can act as anyone.
pub struct Authority {
    certificate_pem: String,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    pub const FILE: &str = "authority.pem";

    pub fn generate() -> Result<Self> {
        let key = new_key()?;
        let name = format!("minihdfs authority {:016x}", rand::random::<u64>());
        let mut params = params(&name, AUTHORITY_LIFETIME);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let certificate_pem = params.self_signed(&key).map_err(unusable)?.pem();
        Ok(Self { certificate_pem, issuer: Issuer::new(params, key) })
    }

    /// Reads the authority that is kept in `folder`.
    pub fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(Self::FILE);
        Self::from_pem(&fs::read_to_string(&path).map_err(Error::disk(&path))?)
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        durable::write(&folder.join(Self::FILE), self.to_pem().as_bytes())
    }

    pub fn from_pem(pem: &str) -> Result<Self> {
        let key = KeyPair::from_pem(pem).map_err(unusable)?;
        let certificate_pem = pem.find("-----BEGIN CERTIFICATE").map_or("", |start| &pem[start..]);
        let issuer = Issuer::from_ca_cert_pem(certificate_pem, key).map_err(unusable)?;
        Ok(Self { certificate_pem: certificate_pem.to_owned(), issuer })
    }

    /// The private key, then the certificate.
    pub fn to_pem(&self) -> String {
        self.issuer.key().serialize_pem() + &self.certificate_pem
    }

    pub fn signer(&self) -> Signer {
        let key = self.issuer.key().serialize_der();
        Signer(TokenKey(blake3::derive_key("minihdfs 1 user tokens", &key)))
    }

    /// Whether `credentials` come from this authority.
    pub fn issued(&self, credentials: &Credentials) -> bool {
        credentials.pem().ends_with(&self.certificate_pem)
    }

    pub fn issue(&self, identity: &Identity) -> Result<Credentials> {
        self.issue_for(identity, LIFETIME.unsigned_abs())
    }

    pub fn issue_for(
        &self,
        identity: &Identity,
        lifetime: std::time::Duration,
    ) -> Result<Credentials> {
        identity.principal().check_name()?;
        let mut params = params(&identity.name, lifetime.try_into().unwrap_or(LIFETIME));
        let subject = &mut params.distinguished_name;
        subject.push(DnType::OrganizationalUnitName, identity.role.as_str());
        subject.push(DnType::from_oid(GENERATION_QUALIFIER), identity.generation.to_string());
        if let Some(work) = &identity.lent_for {
            subject.push(DnType::from_oid(DESCRIPTION), work.as_str());
        }
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        let server = match identity.role {
            Role::NameNode => Some(ServerName::NameNode),
            Role::DataNode => Some(ServerName::DataNode(identity.name.clone())),
            Role::User | Role::Admin | Role::Guest => None,
        };
        if let Some(server) = server {
            let name = server.dns_name().try_into().map_err(unusable)?;
            params.subject_alt_names = vec![rcgen::SanType::DnsName(name)];
            params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
        }
        let key = new_key()?;
        let certificate = params.signed_by(&key, &self.issuer).map_err(unusable)?;
        (key.serialize_pem() + &certificate.pem() + &self.certificate_pem).try_into()
    }
}

/// Every command makes a handshake, and with Ed25519 that takes a fraction of the default's time.
fn new_key() -> Result<KeyPair> {
    KeyPair::generate_for(&rcgen::PKCS_ED25519).map_err(unusable)
}

fn params(common_name: &str, lifetime: Duration) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = OffsetDateTime::now_utc() - BACKDATED;
    params.not_after = OffsetDateTime::now_utc() + lifetime;
    params
}

fn unusable(error: rcgen::Error) -> Error {
    Error::Invalid(format!("the cluster's certificate authority is unusable: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_carries_the_whole_identity() {
        let authority = Authority::from_pem(&Authority::generate().unwrap().to_pem()).unwrap();
        let identity = Identity {
            generation: 3,
            lent_for: Some("job_1_0001".to_owned()),
            ..Identity::new("zoë", Role::Admin)
        };
        let credentials = authority.issue(&identity).unwrap();
        assert_eq!(credentials.identity(), &identity);
        assert!(authority.issued(&credentials));
        assert!(!Authority::generate().unwrap().issued(&credentials));
        assert!(!credentials.due_for_renewal());
    }
}
