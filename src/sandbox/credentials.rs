//! One sandbox's certificates, keys and tokens.

use std::collections::HashMap;
use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use serde_json::{Map, Value as Json, json};

use super::error::{Error, at};

/// The users behind [`Credentials::token`] and [`Credentials::monitoring_token`].
pub const ADMIN: &str = "admin";
pub const MONITORING: &str = "monitoring";

/// The user of a process that has no ServiceAccount. It is an administrator, and has a name of its
/// own only so that its requests can be told apart.
pub fn user_of(process: &str) -> String {
    format!("sandbox:{process}")
}

/// What a client needs to trust the sandbox and be its administrator.
pub struct Credentials {
    pub ca_pem: String,
    pub token: String,
    /// A token that can read metrics and health, and nothing else.
    pub monitoring_token: String,
    /// By process.
    pub process_tokens: HashMap<String, String>,
    authority: Authority,
}

type Authority = CertifiedIssuer<'static, KeyPair>;

impl Credentials {
    /// Makes new credentials, and writes the servers' files into `folder`.
    pub fn generate(folder: &Path, processes: &[&str]) -> Result<Credentials, Error> {
        std::fs::create_dir_all(folder).map_err(at(folder))?;
        let write = |name: &str, text: &str| write_private(&folder.join(name), text);

        let mut authority = subject("perfdsl-sandbox-ca", &[])?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.key_usages.push(KeyUsagePurpose::KeyCertSign);
        let authority = CertifiedIssuer::self_signed(authority, new_key()?)?;
        write("ca.crt", &authority.pem())?;

        let server = (
            "tls",
            subject("localhost", &["localhost", "127.0.0.1"])?,
            ServerAuth,
        );
        let client = ("client", subject("kube-apiserver", &[])?, ClientAuth);
        for (stem, params, purpose) in [server, client] {
            let (certificate, key) = issue(params, purpose, &authority)?;
            write(&format!("{stem}.crt"), &certificate)?;
            write(&format!("{stem}.key"), &key)?;
        }

        let accounts = new_key()?;
        write("accounts.key", &accounts.serialize_pem())?;
        write("accounts.pub", &accounts.public_key_pem())?;

        let (token, monitoring_token) = (new_token()?, new_token()?);
        let line = |token: &str, user: &str, group| format!("{token},{user},{user},{group}\n");
        let mut users = line(&token, ADMIN, "system:masters");
        users += &line(&monitoring_token, MONITORING, "system:monitoring");
        let mut process_tokens = HashMap::new();
        for &process in processes {
            let token = new_token()?;
            users += &line(&token, &user_of(process), "system:masters");
            process_tokens.insert(process.to_owned(), token);
        }
        write("tokens.csv", &users)?;
        Ok(Credentials {
            ca_pem: authority.pem(),
            token,
            monitoring_token,
            process_tokens,
            authority,
        })
    }

    /// The `data` of a TLS Secret with a new certificate for loopback and for these names.
    pub fn serving_secret(&self, hosts: &[String]) -> Result<Map<String, Json>, Error> {
        let hosts = hosts.iter().map(String::as_str);
        let hosts: Vec<&str> = hosts.chain(["localhost", "127.0.0.1"]).collect();
        let (certificate, key) = issue(subject("localhost", &hosts)?, ServerAuth, &self.authority)?;
        let files = [
            ("tls.crt", &certificate),
            ("tls.key", &key),
            ("ca.crt", &self.ca_pem),
        ];
        let encoded = files.map(|(name, pem)| (name.into(), BASE64_STANDARD.encode(pem).into()));
        Ok(encoded.into_iter().collect())
    }

    /// The authority's certificate as Kubernetes objects hold it.
    pub fn ca_bundle(&self) -> String {
        BASE64_STANDARD.encode(&self.ca_pem)
    }

    /// Writes an administrator's kubeconfig.
    pub fn write_kubeconfig(&self, path: &Path, server: &str) -> Result<(), Error> {
        self.write_kubeconfig_for(path, server, &self.token, None)
    }

    /// Writes a kubeconfig for the holder of a token.
    pub fn write_kubeconfig_for(
        &self,
        path: &Path,
        server: &str,
        token: &str,
        namespace: Option<&str>,
    ) -> Result<(), Error> {
        let name = "perfdsl-sandbox";
        let mut context = json!({"cluster": name, "user": name});
        if let Some(namespace) = namespace {
            context["namespace"] = namespace.into();
        }
        let cluster = json!({"server": server, "certificate-authority-data": self.ca_bundle()});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": name, "context": context}],
        });
        write_private(path, &format!("{config:#}\n"))
    }
}

/// A certificate and its key, as PEM.
fn issue(
    mut params: CertificateParams,
    purpose: ExtendedKeyUsagePurpose,
    authority: &Authority,
) -> Result<(String, String), Error> {
    params.extended_key_usages.push(purpose);
    params.use_authority_key_identifier_extension = true;
    let key = new_key()?;
    Ok((
        params.signed_by(&key, authority)?.pem(),
        key.serialize_pem(),
    ))
}

fn new_token() -> Result<String, Error> {
    let secret = ring::rand::generate::<[u8; 32]>(&ring::rand::SystemRandom::new())
        .map_err(|_| Error::Setup("the system gives no random numbers".into()))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(secret.expose()))
}

/// P-256, since handshakes and tokens cost several times as much with rcgen's default.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn subject(name: &str, hosts: &[&str]) -> Result<CertificateParams, Error> {
    let hosts: Vec<String> = hosts.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    params.key_usages.push(KeyUsagePurpose::DigitalSignature);
    Ok(params)
}

fn write_private(path: &Path, text: &str) -> Result<(), Error> {
    let file = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .map_err(at(path))
}
