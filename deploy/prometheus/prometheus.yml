# An example. The rules and the dashboard rely on the two job names.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: hubline-cloud
    scheme: https
    static_configs:
      - targets: ["cloud.example.com:9090"]

  - job_name: hubline-gateway
    scheme: https
    static_configs:
      - targets: ["hub-fra.example.com:8443"]
        labels: { instance: HUB-FRA-01 }
      # A hub with no cloud, whose link is down for good.
      - targets: ["hub-ber.example.com:8443"]
        labels: { instance: HUB-BER-01, standalone: "true" }
