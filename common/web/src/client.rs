//! Who is asking, as far as an address can tell.

use std::net::IpAddr;

use axum::http::HeaderMap;
use ipnet::IpNet;

/// An IPv4 address, or the IPv6 network that one household gets. For limits on rates.
#[derive(Clone)]
pub struct Client(pub String);

impl Client {
    /// `X-Forwarded-For` is believed from its end, and only as far as `proxies` have written it.
    pub fn of(peer: IpAddr, headers: &HeaderMap, proxies: &[IpNet]) -> Self {
        let lines = headers.get_all("x-forwarded-for").iter().rev();
        let mut forwarded = lines
            .flat_map(|line| line.to_str().unwrap_or_default().rsplit(','))
            .map_while(|text| text.trim().parse::<IpAddr>().ok());
        let mut address = peer.to_canonical();
        while proxies.iter().any(|proxy| proxy.contains(&address))
            && let Some(before) = forwarded.next()
        {
            address = before.to_canonical();
        }
        Self(
            IpNet::new_assert(address, if address.is_ipv4() { 32 } else { 64 })
                .network()
                .to_string(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_named_proxy_is_believed() {
        let headers = HeaderMap::from_iter([(
            "x-forwarded-for".parse().unwrap(),
            "192.0.2.9, 2001:db8::7".parse().unwrap(),
        )]);
        let client = |peer: &str| {
            Client::of(
                peer.parse().unwrap(),
                &headers,
                &["127.0.0.0/8".parse().unwrap()],
            )
            .0
        };
        assert_eq!(
            [client("127.0.0.1"), client("192.0.2.1")],
            ["2001:db8::", "192.0.2.1"]
        );
    }
}
