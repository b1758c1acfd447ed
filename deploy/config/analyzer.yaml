# The fabricscope analyzer, which finds the faults and answers the command line.
# A line that starts with "#" and no space is a setting, with its default or an example.
# Relative paths start from this folder. After a change: systemctl reload fabricscope-analyzer
# Only a change of `listen` takes a restart.

## Access

# The default is 127.0.0.1:7411. Beyond loopback it needs one of the three settings after it.
#listen: 0.0.0.0:7411
# TLS and tokens, as `fabricscope ca init` writes them.
#credentials_dir: /etc/fabricscope/credentials
# One bearer token, with no TLS.
#token_file: analyzer.token
# Let in everyone who can reach the address.
#insecure: false

## Evidence

# The default is this host's, by https with credentials_dir and by http without.
#collector: https://127.0.0.1:7410
# The collector's token, where it has that in place of TLS.
#collector_token_file: collector.token
# How long `fabricscope job ID` and `fabricscope triage` remember.
#job_history_days: 30
# The oldest go first. Days are those that were watched, so a clock that jumps ages nothing.
#retention:
#  incident_days: 400               # resolved incidents, finished actions and ended silences
#  incident_gigabytes: 2            # with their notes, evidence and serial numbers
#  recovery_gigabytes: 0.5
#  hourly_days: 7                   # `fabricscope history`, by the hour
#  daily_days: 400
#  history_gigabytes: 8
#  job_history_gigabytes: 2         # for jobs, and as much again for `fabricscope triage`

## Alerts

# By default none is sent.
#alertmanager:
#  urls: [http://alertmanager:9093] # every member of its cluster
#  severities: [page, ticket]
#  labels: {cluster: east}
#  page_url: https://analyzer:7411  # where people reach this analyzer, for links
#  runbook_url: https://wiki.example/fabricscope/runbook

## Recovery

# By default there is no hook. Read recovery.md before going live.
#recovery:
#  mode: dry_run                    # or live
#  probation_seconds: 180           # without a fault, before a target returns
#  trial_after_seconds: 180         # out of service, before a target is tried again
#  guards:
#    max_links_out: 10              # by default, 0.5% of cables if that is more
#    max_switches_out: 1
#    max_hosts_out: 2               # by default, 2% of hosts if that is more
#    max_actions_per_hour: 10
#    min_uplink_share: 0.5
#    cooldown_seconds: 600
#    breaker_faults: 20
#    breaker_share: 0.2
#  hooks:
#    - name: drain
#      kinds: [packet_loss, link_flap]
#      components: [host_link, nic, host]
#      effect: drain                # or disable, or notify
#      mode: dry_run                # keeps this hook dry while others are live
#      approval: false
#      min_confidence: 0.99
#      for_seconds: 60
#      timeout_seconds: 30
#      attempts: 3
#      command: [fabricscope-hook, slurm-drain]
#      undo_command: [fabricscope-hook, slurm-drain]
#    - name: tell
#      kinds: [black_hole]
#      effect: notify
#      webhook: {url: "https://ops.example.org/fabric", secret_file: webhook.key, ca_file: ca.pem}

## The daemon

# debug, info, warning or error.
log_level: info
# Where to keep state. The unit gives --data-dir, which wins; mount a larger disk there.
#data_dir: /var/lib/fabricscope/analyzer
