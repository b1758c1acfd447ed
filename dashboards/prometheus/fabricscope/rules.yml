# Nothing here fires on load, pauses or ECN marks, which are normal in training.
groups:
  # Without these nobody would hear of a fault.
  - name: fabricscope-blind
    rules:
      # A fabric is remembered for a day after its target has gone.
      - alert: FabricscopeAnalyzerDown
        expr: |
          max by (fabric) (max_over_time(up{job="fabricscope-analyzer"}[1d]))
          unless on (fabric) up{job="fabricscope-analyzer"} == 1
          or absent(max_over_time(up{job="fabricscope-analyzer"}[1d]))
        for: 2m
        labels: {severity: page}
        annotations:
          summary: The analyzer is down or no longer a target, so no fault will be reported.
          runbook_url: file:///usr/share/doc/fabricscope/runbook.md#fabricscopeanalyzerdown

      # Also for one that keeps crashing, and is never down for long.
      - alert: FabricscopeEvidenceStale
        expr: |
          max by (fabric) (max_over_time(up{job="fabricscope-analyzer"}[1d]))
          unless on (fabric) fabricscope_analyzer_evidence_current == 1
          unless on (fabric) ALERTS{alertname="FabricscopeAnalyzerDown", alertstate="firing"}
        for: 5m
        labels: {severity: page}
        annotations:
          summary: The analyzer has no current evidence, so no new fault will be reported.
          runbook_url: file:///usr/share/doc/fabricscope/runbook.md#fabricscopeevidencestale

      - alert: FabricscopeNotProbing
        expr: |
          max by (fabric) (fabricscope_probes_per_second) == 0
          and max by (fabric) (fabricscope_hosts) > 1
          unless 2 * max by (fabric) (fabricscope_collector_agents_paused) >= max by (fabric) (fabricscope_hosts)
        for: 10m
        labels: {severity: page}
        annotations:
          summary: No probe is crossing the fabric.
          runbook_url: file:///usr/share/doc/fabricscope/runbook.md#fabricscopenotprobing

  # The analyzer sends incidents to Alertmanager itself. These stand in only while it does not.
  - name: fabricscope-incidents
    rules:
      - alert: FabricscopePageNotSent
        expr: |
          max by (fabric, incident, kind) (fabricscope_incident_info{severity="page", handling="new"})
          unless on (fabric) fabricscope_alertmanager_up == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: >-
            {{ $labels.kind }} on
            {{ with printf "fabricscope_incident_info{incident=%q}" $labels.incident | query }}{{ . | first | label "suspect" }}{{ end }}.
            Run `fabricscope explain {{ $labels.incident }}`.
          runbook_url: file:///usr/share/doc/fabricscope/runbook.md#fabricscopepagenotsent

      - alert: FabricscopeTicketNotSent
        expr: |
          max by (fabric, incident, kind) (fabricscope_incident_info{severity="ticket", handling="new"})
          unless on (fabric) fabricscope_alertmanager_up == 1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: >-
            {{ $labels.kind }} on
            {{ with printf "fabricscope_incident_info{incident=%q}" $labels.incident | query }}{{ . | first | label "suspect" }}{{ end }}.
            Run `fabricscope explain {{ $labels.incident }}`.
          runbook_url: file:///usr/share/doc/fabricscope/runbook.md#fabricscopeticketnotsent

      - alert: FabricscopeAlertmanagerUnreachable
        expr: min by (fabric, url) (fabricscope_alertmanager_up) == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: The analyzer cannot send incidents to {{ $labels.url }}.
          runbook_url: file:///usr/share/doc/fabricscope/runbook.md#fabricscopealertmanagerunreachable

      - alert: FabricscopeUnexplainedLoss
        expr: |
          max by (fabric) (fabricscope_probe_loss_ratio) > 0.001
          unless on (fabric) (
            fabricscope_incident_info{kind=~"packet_loss|black_hole|link_flap|corruption|pfc_storm"}
            or fabricscope_incident_info{kind=~"congestion|flow_collision", severity!="info"}
            or fabricscope_incident_info{kind=~"link_down|misconfiguration", severity="page"}
          )
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: The fabric loses {{ $value | humanizePercentage }} of its probes, and no incident explains it.
          runbook_url: file:///usr/share/doc/fabricscope/runbook.md#fabricscopeunexplainedloss

  - name: fabricscope-upkeep
    rules:
      # If it is really down, FabricscopeEvidenceStale pages.
      - alert: FabricscopeCollectorDown
        expr: min by (fabric) (up{job="fabricscope-collector"}) == 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: The collector cannot be scraped.
          runbook_url: file:///usr/share/doc/fabricscope/runbook.md#fabricscopecollectordown

      - alert: FabricscopeStoreFailing
        expr: sum by (fabric) (increase(fabricscope_collector_commit_failures_total[5m])) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: The collector cannot write to its store.
          runbook_url: file:///usr/share/doc/fabricscope/runbook.md#fabricscopestorefailing

      - alert: FabricscopeReportsLost
        expr: count by (fabric) (increase(fabricscope_agent_reports_dropped_total[15m]) > 0)
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: Reports have been lost on {{ $value }} hosts.
          runbook_url: file:///usr/share/doc/fabricscope/runbook.md#fabricscopereportslost

      - alert: FabricscopeAgentsMissing
        expr: max by (fabric) (fabricscope_hosts_reporting) / max by (fabric) (fabricscope_hosts) < 0.9
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: Only {{ $value | humanizePercentage }} of the hosts are reporting.
          runbook_url: file:///usr/share/doc/fabricscope/runbook.md#fabricscopeagentsmissing

      # Some fabrics can never be covered link by link, so it is held to its own best.
      - alert: FabricscopeCoverageFell
        expr: |
          max by (fabric) (fabricscope_links_covered) / max by (fabric) (max_over_time(fabricscope_links_covered[1d])) < 0.9
          unless on (fabric) fabricscope_collector_agents_paused > 0
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: Probes cross only {{ $value | humanizePercentage }} of the links that they did.
          runbook_url: file:///usr/share/doc/fabricscope/runbook.md#fabricscopecoveragefell

      - alert: FabricscopeCountersUnread
        expr: sum by (fabric) (fabricscope_counter_sources{state=~"failing|stale"}) > 0
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: The counters of {{ $value }} switches or NICs are not being read.
          runbook_url: file:///usr/share/doc/fabricscope/runbook.md#fabricscopecountersunread

      - alert: FabricscopeSchedulerUnreachable
        expr: min by (fabric, source) (fabricscope_collector_scheduler_up) == 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: The collector cannot list the jobs of {{ $labels.source }}.
          runbook_url: file:///usr/share/doc/fabricscope/runbook.md#fabricscopeschedulerunreachable

      - alert: FabricscopeChangeRefused
        expr: |
          count by (fabric, job) (
            fabricscope_config_current == 0
            or fabricscope_credentials_current == 0
            or fabricscope_collector_topology_current == 0)
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: A changed config, credential or topology file cannot be used by {{ $value }} of {{ $labels.job }}.
          runbook_url: file:///usr/share/doc/fabricscope/runbook.md#fabricscopechangerefused

      # An agent renews its own with 15 days left.
      - alert: FabricscopeCertificateExpiring
        expr: min by (fabric, job) (fabricscope_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: A certificate of {{ $labels.job }} ends in {{ $value | humanizeDuration }}.
          runbook_url: file:///usr/share/doc/fabricscope/runbook.md#fabricscopecertificateexpiring

      - alert: FabricscopeRecoveryBreakerTripped
        expr: max by (fabric) (fabricscope_recovery_breaker_tripped) == 1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: Recovery has stopped acting, after a mass event.
          runbook_url: file:///usr/share/doc/fabricscope/runbook.md#fabricscoperecoverybreakertripped

      - alert: FabricscopeRecoveryFlagged
        expr: max by (fabric) (fabricscope_recovery_actions_flagged) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: A person should look at {{ $value }} of recovery's actions.
          runbook_url: file:///usr/share/doc/fabricscope/runbook.md#fabricscoperecoveryflagged

      - alert: FabricscopeProbesPaused
        expr: max by (fabric) (fabricscope_collector_agents_paused) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Probes have been paused on {{ $value }} hosts for an hour.
          runbook_url: file:///usr/share/doc/fabricscope/runbook.md#fabricscopeprobespaused
