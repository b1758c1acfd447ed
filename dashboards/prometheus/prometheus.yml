# An example. Paths start from this file's folder. The rules and dashboards rely on the names of the
# jobs, and on the labels `fabric` and `host`.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [fabricscope/rules.yml]

alerting:
  alertmanagers:
    - static_configs: [{targets: ["127.0.0.1:9093"]}]

scrape_configs:
  # ca.crt and read.token are in reader/ of the credentials. With none, leave out the three lines.
  - job_name: fabricscope-analyzer
    scheme: https
    tls_config: {ca_file: fabricscope/ca.crt}
    authorization: {credentials_file: fabricscope/read.token}
    file_sd_configs: [{files: [fabricscope/analyzer.yml]}]

  - job_name: fabricscope-collector
    scheme: https
    tls_config: {ca_file: fabricscope/ca.crt}
    authorization: {credentials_file: fabricscope/read.token}
    file_sd_configs: [{files: [fabricscope/collector.yml]}]

  # An agent needs `listen` and `token_file` in its config before it can be scraped.
  - job_name: fabricscope-agent
    scrape_interval: 30s
    authorization: {credentials_file: fabricscope/agent.token}
    file_sd_configs: [{files: [fabricscope/agents.yml]}]
    relabel_configs:
      # `host` must be the name in the topology. Unless a target has that label, it is the first
      # word of its address.
      - source_labels: [host, __address__]
        regex: ";([^.:]+).*"
        target_label: host
    metric_relabel_configs:
      # Hundreds for each NIC, and on no dashboard.
      - source_labels: [__name__]
        regex: fabricscope_(nic|switch)_driver_value
        action: drop
      # Beyond some 16,000 NICs, take "#large " off these lines. That drops every port's own series.
      #large - source_labels: [__name__]
      #large   regex: fabricscope_(build_info|c(onfig|redentials)_current|certificate_.+|agent_(flows|spooled_reports|reports_dropped_total))
      #large   action: keep
