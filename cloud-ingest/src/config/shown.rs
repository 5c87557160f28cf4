//! The configuration as it is in effect, defaults included. Only what is named here is shown, so no secret can slip in.

use std::fmt::Display;

use hubline_base::Address;

use super::Config;

const MASKED: &str = "(masked)";

fn list(items: impl IntoIterator<Item: Display>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

impl Config {
    /// Each setting with its value. An empty one is not set.
    pub(crate) fn shown(&self) -> Vec<(String, String)> {
        let mut rows = Vec::new();
        let mut show =
            |name: &str, value: &dyn Display| rows.push((name.to_owned(), value.to_string()));
        show("node", &self.node);
        show("roles", &list(self.roles.iter().map(|role| role.name())));
        show("listen", &self.listen.0);
        let files = self
            .certificate
            .as_ref()
            .map(|certificate| list(certificate.files().iter().map(|path| path.display())));
        show(
            "tls",
            &files.map_or("off".into(), |files| {
                if files.is_empty() {
                    "self-signed".into()
                } else {
                    files
                }
            }),
        );
        show("data_dir", &self.data_dir.display());
        show(
            "personal_data_key_file",
            &self
                .personal_data_key_file
                .clone()
                .unwrap_or(self.data_dir.join("personal-data.key"))
                .display(),
        );
        show("drain_seconds", &self.drain.as_secs());
        show("trusted_proxies", &list(&self.trusted_proxies));
        show("public_lookups_a_minute", &self.public_lookups_a_minute);
        let server = |address: &Address| {
            format!(
                "{address}, {}",
                if address.has_tls() {
                    "with TLS"
                } else {
                    "without TLS"
                }
            )
        };
        show(
            "database",
            &self
                .database
                .as_ref()
                .map_or("embedded".into(), |database| server(&database.primary)),
        );
        if let Some(database) = &self.database {
            show(
                "database.replica_url",
                &list(database.replica.iter().map(server)),
            );
            show(
                "database.password",
                &if database.primary.has_password() {
                    MASKED
                } else {
                    ""
                },
            );
            show("database.connections", &database.connections);
        }
        show(
            "kafka",
            &self
                .kafka
                .as_ref()
                .map_or("embedded", |kafka| &kafka.brokers),
        );
        if let Some(kafka) = &self.kafka {
            show("topic_prefix", &kafka.topic_prefix);
            show("kafka.tls", &kafka.has_tls);
            show(
                "kafka.ca",
                &list(kafka.ca.iter().map(|path| path.display())),
            );
            show(
                "kafka.certificate",
                &list(kafka.own.iter().map(|(path, _)| path.display())),
            );
            if let Some(sasl) = &kafka.sasl {
                show("kafka.sasl", &sasl.mechanism.as_str());
                show("kafka.username", &sasl.username);
                show("kafka.password", &MASKED);
            }
            kafka
                .properties
                .keys()
                .for_each(|name| show(&format!("kafka.properties.{name}"), &MASKED));
        }
        for (service, time) in &self.promises {
            show(
                &format!("promised_hours.{service}"),
                &(time.as_secs() / 3600),
            );
        }
        if let Some(traces) = &self.traces {
            show(
                "traces.endpoint",
                &if traces.endpoint.contains(['@', '?']) {
                    MASKED
                } else {
                    &traces.endpoint
                },
            );
            show("traces.sample", &traces.sample);
        }
        show("labels", &list(self.labels.enabled_format_names()));
        rows
    }
}
