//! `hub.toml` and `cloud.toml`, with the templates, patterns and addresses in them.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    let path = &hubline_fuzz::as_file(text.as_bytes());
    _ = hubline_gateway::Config::load(path);
    _ = hubline_cloud::Config::load(path);
});
