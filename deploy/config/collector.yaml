# The fabricscope collector, which plans the agents' probes and keeps what they report.
# A line that starts with "#" and no space is a setting, with its default or an example.
# Relative paths start from this folder. After a change: systemctl reload fabricscope-collector
# Only a change of `listen` takes a restart.

## Access

# The default is 127.0.0.1:7410. Beyond loopback it needs one of the three settings after it.
#listen: 0.0.0.0:7410
# TLS and tokens, as `fabricscope ca init` writes them.
#credentials_dir: /etc/fabricscope/credentials
# One bearer token, with no TLS.
#token_file: collector.token
# Let in everyone who can reach the address.
#insecure: false
# The agents that may report on switches, as Slurm host lists.
#pollers: ["mgmt-[01-02]"]
# Hours after which the probe key is replaced; 0 for never.
#probe_key_hours: 24
#enrolment:
#  certificate_days: 30             # agents renew theirs by themselves
#  free_names_after_seconds: 3600   # a silent agent's name is then anyone's; never by default

## The fabric

# From `fabricscope topology import`. Without it the fabric is discovered.
#topology: fabric.yaml
# How long the evidence log is kept.
#retention_hours: 6
# And how large it may grow. The oldest part is dropped to keep it so.
#retention_gigabytes: 50

# For several collectors, all with this same file. Without it the log is in SQLite.
#clickhouse:
#  url: https://clickhouse-01:8443
#  database: fabricscope
#  user: default

#probes:
#  rate_per_nic: 50           # a second
#  burst_rate_per_nic: 1000   # what follow-up bursts may add; 0 turns them off
#  flows_per_nic: 16
#  timeout_ms: 500
#  sizes: [128, 1024, mtu]    # payload bytes
#  traffic_classes: [0]       # up to four, as well as each NIC's own; none by default
#  loop_interval_ms: 200      # of each SRv6 loop, if the topology has segments
#  loop_rate_per_nic: 100     # a second, at most

## Jobs

# No scheduler is asked by default. `slurm: {}` takes the defaults.
#jobs:
#  slurm:
#    command: [squeue]
#    interval_seconds: 15
#    timeout_seconds: 30
#    maintenance: true              # silence hosts that are drained for maintenance
#    maintenance_command: [sinfo]
#    fault_reasons: ["NHC:"]        # how your health checks' reasons begin; none by default
#  kubernetes:
#    command: [kubectl, --kubeconfig=/etc/fabricscope/kube]
#    interval_seconds: 15
#    timeout_seconds: 30
#    maintenance: true
#    maintenance_command: [kubectl, --kubeconfig=/etc/fabricscope/kube]
#    namespace: training            # all by default
#    labels: [example.org/run]      # whose value names a pod's job, before the usual ones

## The daemon

# debug, info, warning or error.
log_level: info
# Where to keep state. The unit gives --data-dir, which wins; mount a larger disk there.
#data_dir: /var/lib/fabricscope/collector
