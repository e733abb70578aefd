//! The process's one TLS provider.

/// Call before building any client. Later calls do nothing.
pub fn install_provider() {
    #[expect(
        deprecated,
        reason = "kube is built with ring, and two providers clash"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
