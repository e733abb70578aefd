//! `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, as Go reads them.

use std::net::IpAddr;

use http::Uri;

use super::Error;

/// The proxy that the environment asks for, to reach `url`.
pub fn from_environment(url: &Uri) -> Result<Option<Uri>, Error> {
    let variable = |name: &str| {
        let set = |name: String| std::env::var(name).ok().filter(|value| !value.is_empty());
        set(name.to_uppercase()).or_else(|| set(name.to_owned()))
    };
    let name = format!("{}_proxy", url.scheme_str().unwrap_or("https"));
    let is_direct = is_loopback(url) || is_exempt(url, &variable("no_proxy").unwrap_or_default());
    let proxy = variable(&name).filter(|_| !is_direct);
    proxy
        .map(|proxy| parse(&proxy, &name.to_uppercase()))
        .transpose()
}

/// An address without a scheme is an HTTP proxy's. `setting` is where it is written.
pub(super) fn parse(proxy: &str, setting: &str) -> Result<Uri, Error> {
    let scheme = if proxy.contains("://") { "" } else { "http://" };
    // The URL is not quoted, since it may hold a password.
    let invalid = |_| Error::Kubeconfig(format!("`{setting}` is not a URL"));
    format!("{scheme}{proxy}").parse().map_err(invalid)
}

/// The URL's host is this machine.
pub(super) fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default();
    host.eq_ignore_ascii_case("localhost") || address(host).is_some_and(|ip| ip.is_loopback())
}

/// An entry that makes no sense matches nothing.
fn is_exempt(url: &Uri, no_proxy: &str) -> bool {
    let host = url.host().unwrap_or_default().to_lowercase();
    let usual_port = if url.scheme_str() == Some("http") {
        80
    } else {
        443
    };
    let port = url.port_u16().unwrap_or(usual_port).to_string();
    no_proxy
        .to_lowercase()
        .split(',')
        .map(str::trim)
        .any(|entry| {
            if let Some((network, bits)) = entry.split_once('/') {
                return is_in_network(&host, network, bits).unwrap_or(false);
            }
            let (name, only_port) = match entry.rsplit_once(':') {
                Some(parts) if address(entry).is_none() => parts,
                _ => (entry, ""),
            };
            let is_host = match address(&host) {
                Some(ip) => address(name) == Some(ip),
                None => is_in_domain(&host, name),
            };
            entry == "*" || is_host && (only_port.is_empty() || only_port == port)
        })
}

/// `example.com` covers itself and its subdomains; `.example.com` and `*.example.com` only those.
fn is_in_domain(host: &str, name: &str) -> bool {
    let subdomains = name.strip_prefix("*.").or(name.strip_prefix('.'));
    !name.is_empty()
        && (host == name || host.ends_with(&format!(".{}", subdomains.unwrap_or(name))))
}

fn is_in_network(host: &str, network: &str, bits: &str) -> Option<bool> {
    let (shared_bits, width) = match (address(host)?, address(network)?) {
        (IpAddr::V4(a), IpAddr::V4(b)) => ((a.to_bits() ^ b.to_bits()).leading_zeros(), 32),
        (IpAddr::V6(a), IpAddr::V6(b)) => ((a.to_bits() ^ b.to_bits()).leading_zeros(), 128),
        _ => return None,
    };
    Some(shared_bits >= bits.parse().ok().filter(|bits| *bits <= width)?)
}

fn address(host: &str) -> Option<IpAddr> {
    let parsed = host.trim_matches(['[', ']']).parse::<IpAddr>();
    parsed.ok().map(|ip| ip.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        let (name, v4, v6) = (
            "https://API.example.com",
            "https://192.0.2.7:6443",
            "https://[2001:db8::1]:6443",
        );
        for (url, no_proxy, exempt) in [
            (name, "", false),
            (name, ",", false),
            (name, "*", true),
            (name, "other.org, Example.com ,", true),
            (name, "api.example.com", true),
            (name, ".example.com", true),
            (name, "*.example.com", true),
            (name, ".api.example.com", false),
            (name, "ample.com", false),
            (name, "example.com:443", true),
            (name, "example.com:6443", false),
            (name, "<local>,http://,:80,10.0.0.0/99,example.com", true),
            (v4, "192.0.2.7", true),
            (v4, "192.0.2.7:6443", true),
            (v4, "192.0.2.7:443", false),
            (v4, "192.0.2.0/24", true),
            (v4, "192.0.2.8/29", false),
            (v4, "0.0.0.0/0", true),
            (v4, "2.7", false),
            (v6, "2001:db8::1", true),
            (v6, "[2001:db8::1]:6443", true),
            (v6, "2001:db8::/32", true),
            (v6, "0.0.0.0/0", false),
        ] {
            assert_eq!(
                is_exempt(&url.parse().unwrap(), no_proxy),
                exempt,
                "{url} and `{no_proxy}`"
            );
        }
    }
}
