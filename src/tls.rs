//! The process's one TLS provider.

use std::sync::Arc;

use rustls::crypto::KeyProvider;
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::{Signer, SigningKey};
use rustls::{NamedGroup, SignatureAlgorithm, SignatureScheme};

/// Call before building any client. Later calls do nothing.
pub fn install_provider() {
    #[expect(
        deprecated,
        reason = "kube is built with ring, and two providers clash"
    )]
    let mut provider = rustls::crypto::ring::default_provider();
    // The first is offered unasked. P-384 would hold up a step's requests for milliseconds.
    provider
        .kx_groups
        .sort_by_key(|group| group.name() != NamedGroup::X25519);
    provider.key_provider = Box::leak(Box::new(Unmatched(provider.key_provider)));
    let _ = provider.install_default();
}

/// Private keys that do not tell their public key. rustls would check it against the certificate,
/// and so refuse one of X.509 version 1, which `openssl x509 -req` makes and Kubernetes takes.
#[derive(Debug)]
struct Unmatched<T>(T);

impl KeyProvider for Unmatched<&'static dyn KeyProvider> {
    fn load_private_key(
        &self,
        key: PrivateKeyDer<'static>,
    ) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        Ok(Arc::new(Unmatched(self.0.load_private_key(key)?)))
    }
}

impl SigningKey for Unmatched<Arc<dyn SigningKey>> {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}
