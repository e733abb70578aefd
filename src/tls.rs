//! The process's one TLS provider.

use rustls::NamedGroup;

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
    let _ = provider.install_default();
}
