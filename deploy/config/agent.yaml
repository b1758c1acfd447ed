# The fabricscope agent, which runs on every host.
# A line that starts with "#" and no space is a setting, with its default or an example.
# Relative paths start from this folder. After a change: systemctl reload fabricscope-agent
# Only a change of `listen` takes a restart.

## The collector

# The default is http://127.0.0.1:7410. The name must be one that `fabricscope ca init` was given.
#collector: https://mgmt-01:7410
# Holds ca.crt and enrol.token, from the folder agent/ of the server's credentials.
#credentials_dir: /etc/fabricscope/agent-credentials
# The collector's token, where it has that in place of TLS.
#collector_token_file: collector.token
# The most that is kept on disk while the collector is away. Healthy reports are dropped first.
#spool_mib: 64
#spool_reports: 20000

## This host

# Its name in the topology. The default is the host name.
#name: gpu-01
# Where the provider has put it, widest first, and a file of more labels, one a line.
#labels: [zone-a, block-3]
#labels_file: labels

## Probes

# verbs, udp, or auto: verbs where the NIC has an RDMA device that opens.
#transport: auto
# Shell patterns of the NICs to use and to leave out. By default, the topology's, or all RDMA ports.
#nics: ["mlx5_*"]
#exclude_nics: [mlx5_8]
# The jobs' IP traffic class byte; 106 is DSCP 26 with ECN. By default, the device's or NCCL's.
#traffic_class: 106
# On InfiniBand, the jobs' service level and partition. By default, NCCL's.
#service_level: 0
#partition_key: 0x8001
# Where NCCL's settings are.
#nccl_conf: /etc/nccl.conf
# Where the UDP transport listens.
#udp_port: 7413

## Counters and neighbours

#nic_counters: true
# Seconds between readings of each NIC and switch, from 1 to 15.
#counter_interval_s: 10
# Ask the host's lldpd for neighbours. It needs the drop-in lldp.conf.
#lldp: true

## Jobs

# Take steps at /v1/steps, and list jobs' queue pairs.
#jobs: true
# Files to follow. Those that not everyone may read need the drop-in job-files.conf.
#nccl_inspector_files: ["/scratch/inspector/{job}/*.log"]
#nccl_log_files: ["/scratch/logs/{job}/nccl.{host}.*"]
# Other hosts may see those files, so take only this host's lines.
#job_files_shared: true
#dcgm_exporter: http://127.0.0.1:9400

## Switches

# These make it a poller. Name it in the collector's `pollers`, and add the drop-in poller.conf.
# gNMI needs the package fabricscope-gnmi. switches.md has every key of an entry and of a profile.
#switches:
#  - {name: "leaf-[01-32]", profile: my-leaf, community_file: snmp.community}
#profiles:
#  - {name: my-leaf, extends: snmp}

## The daemon

# debug, info, warning or error.
log_level: info
# Where to keep state. The unit gives --data-dir, which wins.
#data_dir: /var/lib/fabricscope/agent
# Where to serve /metrics, /healthz, /readyz and /v1/steps.
#listen: 127.0.0.1:7412
# A bearer token for /metrics.
#token_file: agent.token
#insecure: false
#sysfs_root: /sys
#proc_root: /proc
