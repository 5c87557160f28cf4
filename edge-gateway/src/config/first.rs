//! The configuration that `init` writes.

use std::path::Path;

use hubline_parcel::HubCode;
use hubline_service::config::quoted;
use reqwest::Url;

pub fn text(hub: &HubCode, data_dir: &Path, cloud: Option<&Url>) -> String {
    format!(
        include_str!("hub.toml.in"),
        hub = quoted(hub.as_str()),
        data_dir = quoted(&data_dir.to_string_lossy()),
        if_cloud = if cloud.is_some() { "" } else { "#" },
        url = quoted(cloud.map_or("https://cloud.example.com:9090", |url| {
            url.as_str().trim_end_matches('/')
        })),
    )
}
