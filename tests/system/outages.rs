//! On a Kafka and a PostgreSQL of the test's own: crashes, a read replica, and TLS with passwords.

use serde_json::json;

use crate::api::{SHIPMENTS, create, shipment};
use crate::kafka::assert_same_events;
use crate::rig::*;

#[test]
#[ignore = "starts Kafka and PostgreSQL; needs kcat"]
fn with_either_service_down_nothing_is_acknowledged_that_is_not_durable_and_the_node_recovers() {
    let mut services = Services::start_with(&[]);
    let (mut cloud, numbers) = (Cloud::started(&services.backend()), numbers(300));
    let hub = Hub::online("A", &cloud);
    let is_refused = |scans: &[String]| {
        hub.inbound().scan_all(scans, drop);
        eventually(true, || hub.status()["link_trouble"].is_string());
        assert_eq!(hub.status()["backlog"], scans.len());
    };
    hub.inbound().scan_all(&numbers[..100], drop);
    eventually((100, 0), || {
        (
            cloud.scans().len(),
            hub.status()["unconfirmed"].as_u64().unwrap(),
        )
    });

    services.run(&["crash", "kafka"]);
    is_refused(&numbers[100..200]);
    let created = create(&cloud, &cloud.key, json!({}));
    eventually([503, 200, 200], || {
        [
            cloud.answers("/healthz"),
            cloud.answers("/readyz"),
            cloud.track_with(&cloud.key, &created).0,
        ]
    });
    services.run(&["start"]);
    eventually((200, 0), || {
        (
            cloud.scans().len(),
            hub.status()["unconfirmed"].as_u64().unwrap(),
        )
    });

    services.run(&["crash", "postgres"]);
    is_refused(&numbers[200..]);
    let refusal = cloud
        .posting(&cloud.key, SHIPMENTS, &shipment(json!({})))
        .send()
        .unwrap();
    assert!(refusal.status() == 503 && refusal.headers().contains_key("retry-after"));
    eventually([503, 503, 200], || {
        ["/healthz", "/readyz", "/livez"].map(|path| cloud.answers(path))
    });
    let mut late = cloud.node("");
    late.spawn();
    eventually(true, || late.log().contains("cannot reach PostgreSQL"));
    services.run(&["start"]);
    eventually([200; 2], || {
        [&cloud, &late].map(|node| node.answers("/healthz"))
    });
    eventually(300, || cloud.scans().len());
    eventually(301, || cloud.backend.topics().statuses().len());
    assert_eq!(cloud.scans(), hub.events());
    assert_same_events(cloud.backend.topics().events(), cloud.events());
    late.kill();

    // A replica answers while it is fresh.
    services.run(&["replica"]);
    let url = cloud.backend.database.as_ref().unwrap().url.clone();
    let replica = format!(
        "{}/{}",
        services.facts["REPLICA"].rsplit_once('/').unwrap().0,
        url.rsplit_once('/').unwrap().1
    );
    cloud.stop();
    cloud.edit_config(
        &format!("database = {url:?}"),
        &format!("[database]\nurl = {url:?}\nreplica_url = {replica:?}"),
    );
    cloud.start();
    let reads = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'hubline' AND query LIKE '%FROM personal%'";
    eventually((json!("created"), true), || {
        (
            cloud.track(&created)["current_status"].take(),
            psql(&replica, reads) != "0",
        )
    });
    psql(&replica, "SELECT pg_wal_replay_pause()");
    assert_eq!(
        cloud.track(&create(&cloud, &cloud.key, json!({})))["current_status"],
        "created"
    );
    cloud.feed(&[format!("{created} cancel")]);
    eventually("cancelled", || {
        cloud.track(&created)["current_status"].take()
    });
    eventually(true, || {
        cloud.log().contains("it is behind, so the primary answers")
    });
}

#[test]
#[ignore = "starts Kafka and PostgreSQL; needs --features kafka-tls"]
fn both_services_are_reached_with_tls_and_passwords_and_a_wrong_one_is_named() {
    let services = Services::start_with(&[("HUBLINE_SECURE", "1")]);
    let [brokers, database, ca, password] =
        ["KAFKA", "DATABASE", "CA", "PASSWORD"].map(|name| &services.facts[name]);
    let mut cloud = Cloud::with(
        &Backend::EMBEDDED,
        &format!(
            "[database]\nurl = \"{}?sslmode=verify-full&sslrootcert={ca}\"\n[kafka]\nbrokers = {brokers:?}\nca = {ca:?}\nusername = \"hubline\"\npassword = {password:?}\n",
            database.replace('@', &format!(":{password}@")),
        ),
    );
    cloud.start();
    let hub = Hub::online("A", &cloud);
    hub.inbound().scan(UPS);
    eventually("A", || cloud.track(UPS)["current_location"].take());
    let page = crate::console::Visitor::new(&cloud, "admin")
        .get("/console/config")
        .1;
    assert!(
        page.contains("with TLS") && page.contains("SCRAM-SHA-512") && !page.contains(password)
    );
    cloud.stop();

    let good = cloud.read("config.toml");
    for (from, to, cause) in [
        (format!("&sslrootcert={ca}"), "", "UnknownIssuer"),
        ("@127.0.0.1".into(), "@localhost", "not valid for name"),
        ("verify-full".into(), "disable", "no encryption"),
        (
            format!(":{password}@"),
            ":wrong@",
            "password authentication failed",
        ),
    ] {
        cloud.write("config.toml", &good.replace(&from, to));
        cloud.refuses(&["run"], cause);
    }
    for (from, to, cause) in [
        (format!("ca = {ca:?}"), "", "certificate verify failed"),
        (
            format!("{password:?}"),
            "\"wrong\"",
            "Authentication failed",
        ),
    ] {
        cloud.write("config.toml", &good.replace(&from, to));
        cloud.spawn();
        eventually(true, || cloud.log().contains(cause));
        assert_eq!(cloud.answers("/healthz"), 503);
        cloud.kill();
    }
    assert!(!cloud.log().contains(password));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_next_host_is_tried_when_the_first_drops_its_packets() {
    // A listener with a full queue answers nothing, as a dead machine does.
    let dead = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    dead.bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into())
        .unwrap();
    dead.listen(0).unwrap();
    let address = dead.local_addr().unwrap().as_socket().unwrap();
    let _queued = std::net::TcpStream::connect(address).unwrap();
    let database = Database::on(&service("DATABASE"));
    let url = database.url.replace('@', &format!("@{address},"));
    let cloud = Cloud::with(&Backend::EMBEDDED, &format!("database = {url:?}\n"));
    assert_eq!(psql(&database.url, "SELECT count(*) FROM api_key"), "1");
    drop(cloud);
}
