# Scrapes one machine whose /etc/cotenant.conf says `metrics-listen = 9477`.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: cotenant
    static_configs:
      - targets: ["127.0.0.1:9477"]
