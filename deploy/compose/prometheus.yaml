global:
  scrape_interval: 10s
  evaluation_interval: 10s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: unstale
    static_configs:
      - targets: ["unstale:8080"]
