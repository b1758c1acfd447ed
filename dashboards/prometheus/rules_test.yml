# promtool test rules rules_test.yml
# Each check lists every alert that fires, so one with no samples expects silence.
rule_files: [fabricscope/rules.yml]
evaluation_interval: 1m
tests:
  - name: a day of training that saturates the fabric raises nothing
    interval: 1m
    input_series:
      - &up {series: 'up{fabric="a", job="fabricscope-analyzer"}', values: 1x1440}
      - &current {series: 'fabricscope_analyzer_evidence_current{fabric="a"}', values: 1x1440}
      - {series: 'up{fabric="a", job="fabricscope-collector"}', values: 1x1440}
      - &hosts {series: 'fabricscope_hosts{fabric="a"}', values: 100x1440}
      - {series: 'fabricscope_hosts_reporting{fabric="a"}', values: 99x1440}
      - {series: 'fabricscope_links_covered{fabric="a"}', values: 3200x1440}
      - {series: 'fabricscope_probes_per_second{fabric="a"}', values: 40000x1440}
      - {series: 'fabricscope_probe_loss_ratio{fabric="a"}', values: 0.00002x1440}
      - {series: 'fabricscope_collector_agents_paused{fabric="a"}', values: 0x1440}
      - {series: 'fabricscope_tier_peak_load_ratio{fabric="a"}', values: 1x1440}
      - {series: 'fabricscope_tier_links_full{fabric="a"}', values: 3000x1440}
      - {series: 'fabricscope_tier_pauses_per_second{fabric="a"}', values: 900000x1440}
      - {series: 'fabricscope_tier_ecn_marks_per_second{fabric="a"}', values: 9000000x1440}
      - {series: 'fabricscope_incidents_open{fabric="a", kind="congestion"}', values: 1x1440}
      - {series: 'fabricscope_incident_info{fabric="a", incident="inc-1", kind="congestion", severity="info", handling="new", suspect="spine-1"}', values: 1x1440}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS[1d])', eval_time: 24h}
      - {expr: &firing 'count by (fabric, alertname, severity) (ALERTS{alertstate="firing"})', eval_time: 24h}

  - name: a dead analyzer pages once, and a restart does not
    interval: 1m
    input_series:
      - {series: 'up{fabric="a", job="fabricscope-analyzer"}', values: 1x4 0 1x3 0x19 1x9}
      - {series: 'fabricscope_analyzer_evidence_current{fabric="a"}', values: 1x4 stale 0 0 1 1 stale _x19 1x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 6m}
      - {expr: *firing, eval_time: 8m}
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{fabric="a", alertname="FabricscopeAnalyzerDown", severity="page"}', value: 1}
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{fabric="a", alertname="FabricscopeAnalyzerDown", severity="page"}', value: 1}
      - {expr: *firing, eval_time: 31m}

  - name: a target that vanishes pages, whatever other fabrics do
    interval: 1m
    input_series:
      - *up
      - *current
      - {series: 'up{fabric="b", job="fabricscope-analyzer"}', values: 1x4 stale}
      - {series: 'fabricscope_analyzer_evidence_current{fabric="b"}', values: 1x4 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{fabric="b", alertname="FabricscopeAnalyzerDown", severity="page"}', value: 1}
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {labels: '{fabric="b", alertname="FabricscopeAnalyzerDown", severity="page"}', value: 1}

  - name: an analyzer that never was a target pages
    interval: 1m
    input_series:
      - {series: 'up{fabric="a", job="fabricscope-agent"}', values: 1x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="FabricscopeAnalyzerDown", severity="page"}', value: 1}

  - name: a dead collector pages once
    interval: 1m
    input_series:
      - *up
      - {series: 'fabricscope_analyzer_evidence_current{fabric="a"}', values: 1x4 0x14 1x9}
      - {series: 'up{fabric="a", job="fabricscope-collector"}', values: 1x4 0x14 1x9}
      - {series: 'up{fabric="a", job="fabricscope-collector", instance="another"}', values: 1x29}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{fabric="a", alertname="FabricscopeEvidenceStale", severity="page"}', value: 1}
          - {labels: '{fabric="a", alertname="FabricscopeCollectorDown", severity="ticket"}', value: 1}
      - {expr: *firing, eval_time: 21m}

  - name: an analyzer that keeps crashing pages
    interval: 1m
    input_series:
      - {series: 'up{fabric="a", job="fabricscope-analyzer"}', values: 1 0 1 0 1 0 1 0 1}
      - {series: 'fabricscope_analyzer_evidence_current{fabric="a"}', values: 0 stale 0 stale 0 stale 0 stale 0}
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{fabric="a", alertname="FabricscopeEvidenceStale", severity="page"}', value: 1}

  - name: no probes page, unless they are paused
    interval: 1m
    input_series:
      - *up
      - *current
      - *hosts
      - {series: 'fabricscope_probes_per_second{fabric="a"}', values: 40000x4 0x120}
      - {series: 'fabricscope_collector_agents_paused{fabric="a"}', values: 1x19 100x100}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m}
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{fabric="a", alertname="FabricscopeNotProbing", severity="page"}', value: 1}
      - {expr: *firing, eval_time: 40m}
      - expr: *firing
        eval_time: 90m
        exp_samples:
          - {labels: '{fabric="a", alertname="FabricscopeProbesPaused", severity="info"}', value: 1}

  - name: incidents alert only while no Alertmanager takes them from the analyzer
    interval: 1m
    input_series:
      - *up
      - *current
      - {series: 'fabricscope_incident_info{fabric="a", incident="inc-1", kind="black_hole", severity="page", handling="new", suspect="spine-1"}', values: 1x59}
      - {series: 'fabricscope_incident_info{fabric="a", incident="inc-2", kind="latency", severity="ticket", handling="new", suspect="spine-1"}', values: 1x59}
      - {series: 'fabricscope_incident_info{fabric="a", incident="inc-3", kind="link_down", severity="page", handling="acknowledged", suspect="spine-1"}', values: 1x59}
      - {series: 'fabricscope_incident_info{fabric="a", incident="inc-4", kind="link_down", severity="info", handling="silenced", suspect="spine-1"}', values: 1x59}
      - {series: 'fabricscope_alertmanager_up{fabric="a", url="http://am-1"}', values: 1x9 0x29 1x19}
      - {series: 'fabricscope_alertmanager_up{fabric="a", url="http://am-2"}', values: 1x29 0x9 1x19}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{fabric="a", alertname="FabricscopeAlertmanagerUnreachable", severity="ticket"}', value: 1}
      - expr: *firing
        eval_time: 36m
        exp_samples:
          - {labels: '{fabric="a", alertname="FabricscopeAlertmanagerUnreachable", severity="ticket"}', value: 1}
          - {labels: '{fabric="a", alertname="FabricscopePageNotSent", severity="page"}', value: 1}
          - {labels: '{fabric="a", alertname="FabricscopeTicketNotSent", severity="ticket"}', value: 1}
      - {expr: *firing, eval_time: 41m}

  - name: with no Alertmanager in its config, they alert from here
    interval: 1m
    input_series:
      - *up
      - *current
      - {series: 'fabricscope_incident_info{fabric="a", incident="inc-1", kind="black_hole", severity="page", handling="new", suspect="spine-1"}', values: 1x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{fabric="a", alertname="FabricscopePageNotSent", severity="page"}', value: 1}
    alert_rule_test:
      - alertname: FabricscopePageNotSent
        eval_time: 2m
        exp_alerts:
          - exp_labels: {fabric: a, incident: inc-1, kind: black_hole, severity: page}
            exp_annotations:
              summary: black_hole on spine-1. Run `fabricscope explain inc-1`.
              runbook_url: file:///usr/share/doc/fabricscope/runbook.md#fabricscopepagenotsent

  - name: loss is a ticket until an incident explains it
    interval: 1m
    input_series:
      - *up
      - *current
      - {series: 'fabricscope_alertmanager_up{fabric="a", url="http://am-1"}', values: 1x59}
      - {series: 'fabricscope_probe_loss_ratio{fabric="a"}', values: 0.002x59}
      - {series: 'fabricscope_incident_info{fabric="a", incident="inc-1", kind="congestion", severity="info", handling="new", suspect="spine-1"}', values: 1x59}
      - {series: 'fabricscope_incident_info{fabric="a", incident="inc-2", kind="packet_loss", severity="page", handling="new", suspect="spine-1"}', values: _x20 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m}
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{fabric="a", alertname="FabricscopeUnexplainedLoss", severity="ticket"}', value: 1}
      - {expr: *firing, eval_time: 21m}

  - name: a store that fails, and reports that are lost
    interval: 1m
    input_series:
      - *up
      - *current
      - {series: 'fabricscope_collector_commit_failures_total{fabric="a"}', values: 0x4 1x19 2+1x19 21x40}
      - {series: 'fabricscope_agent_reports_dropped_total{fabric="a", host="gpu-01"}', values: 7x24 8+1x19 27x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 24m}
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{fabric="a", alertname="FabricscopeStoreFailing", severity="ticket"}', value: 1}
          - {labels: '{fabric="a", alertname="FabricscopeReportsLost", severity="ticket"}', value: 1}
      - {expr: *firing, eval_time: 70m}

  - name: agents that go missing, and the coverage with them
    interval: 1m
    input_series:
      - *up
      - *current
      - *hosts
      - {series: 'fabricscope_hosts_reporting{fabric="a"}', values: 100x4 95x39 50x39 100x9}
      - {series: 'fabricscope_links_covered{fabric="a"}', values: 1600x4 1500x39 800x39 1600x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 44m}
      - expr: *firing
        eval_time: 80m
        exp_samples:
          - {labels: '{fabric="a", alertname="FabricscopeAgentsMissing", severity="ticket"}', value: 1}
          - {labels: '{fabric="a", alertname="FabricscopeCoverageFell", severity="ticket"}', value: 1}
      - {expr: *firing, eval_time: 86m}

  - name: sources that cannot be read
    interval: 1m
    input_series:
      - *up
      - *current
      - {series: 'fabricscope_counter_sources{fabric="a", state="partial"}', values: 3x59}
      - {series: 'fabricscope_counter_sources{fabric="a", state="failing"}', values: 2x39 0x19}
      - {series: 'fabricscope_collector_scheduler_up{fabric="a", source="slurm"}', values: 0x39 1x19}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m}
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - {labels: '{fabric="a", alertname="FabricscopeCountersUnread", severity="ticket"}', value: 1}
          - {labels: '{fabric="a", alertname="FabricscopeSchedulerUnreachable", severity="ticket"}', value: 1}
      - {expr: *firing, eval_time: 41m}

  - name: files that cannot be used
    interval: 1m
    input_series:
      - *up
      - *current
      - {series: 'fabricscope_config_current{fabric="a", job="fabricscope-agent"}', values: 0x19 1x59}
      - {series: 'fabricscope_credentials_current{fabric="a", job="fabricscope-analyzer"}', values: 1x19 0x19 1x39}
      - {series: 'fabricscope_collector_topology_current{fabric="a", job="fabricscope-collector"}', values: 1x39 0x19 1x19}
    promql_expr_test:
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{fabric="a", alertname="FabricscopeChangeRefused", severity="ticket"}', value: 1}
      - expr: *firing
        eval_time: 36m
        exp_samples:
          - {labels: '{fabric="a", alertname="FabricscopeChangeRefused", severity="ticket"}', value: 1}
      - expr: *firing
        eval_time: 56m
        exp_samples:
          - {labels: '{fabric="a", alertname="FabricscopeChangeRefused", severity="ticket"}', value: 1}
      - {expr: *firing, eval_time: 79m}

  - name: a certificate with 15 days left, and one with 13
    interval: 1m
    input_series:
      - *up
      - *current
      - {series: 'fabricscope_certificate_expiry_timestamp_seconds{fabric="a"}', values: 1296000x89 1123200x89}
    promql_expr_test:
      - {expr: *firing, eval_time: 89m}
      - expr: *firing
        eval_time: 160m
        exp_samples:
          - {labels: '{fabric="a", alertname="FabricscopeCertificateExpiring", severity="ticket"}', value: 1}

  - name: recovery that needs a person
    interval: 1m
    input_series:
      - *up
      - *current
      - {series: 'fabricscope_recovery_breaker_tripped{fabric="a"}', values: 0x19 1x19}
      - {series: 'fabricscope_recovery_actions_flagged{fabric="a"}', values: 0x19 2x19}
    promql_expr_test:
      - {expr: *firing, eval_time: 19m}
      - expr: *firing
        eval_time: 36m
        exp_samples:
          - {labels: '{fabric="a", alertname="FabricscopeRecoveryBreakerTripped", severity="ticket"}', value: 1}
          - {labels: '{fabric="a", alertname="FabricscopeRecoveryFlagged", severity="ticket"}', value: 1}
