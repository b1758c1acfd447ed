# Of two rules for one metric, the first that the switch answers stands. Each subscription is a
# stream of its own, so that one that a switch refuses costs no other.
profiles:
  # OpenConfig has no PFC counters: extend this with the vendor's paths.
  - name: openconfig
    protocol: gnmi
    subscribe:
      - {path: "/interfaces/interface[name=*]/state"}
      - {path: "/interfaces/interface[name=*]/ethernet/state", optional: true}
      - path: "/qos/interfaces/interface[interface-id=*]/output/queues/queue[name=*]/state"
        optional: true
      - {path: "/components/component[name=*]/transceiver", optional: true, slow: true}
    survey:
      - {path: "/lldp/interfaces/interface[name=*]/neighbors"}
      - {path: "/interfaces/interface[name=*]/subinterfaces/subinterface[index=*]/ipv4/addresses"}
      - {path: "/interfaces/interface[name=*]/subinterfaces/subinterface[index=*]/ipv6/addresses"}
      - {path: "/interfaces/interface[name=*]/routed-vlan/ipv4/addresses"}
      - {path: "/interfaces/interface[name=*]/routed-vlan/ipv6/addresses"}
    read:
      - {metric: up, path: "/interfaces/interface[name={port}]/state/oper-status", true_if: [UP]}
      - metric: enabled
        path: "/interfaces/interface[name={port}]/state/admin-status"
        true_if: [UP]
      - metric: changed_at
        path: "/interfaces/interface[name={port}]/state/last-change"
        scale: 1e-9
      - {metric: cleared_at, path: "/interfaces/interface[name={port}]/state/counters/last-clear"}
      - {metric: module, path: "/interfaces/interface[name={port}]/state/transceiver"}
      - {metric: module_lanes, path: "/interfaces/interface[name={port}]/state/physical-channel"}
      - metric: speed_gbps
        path: "/interfaces/interface[name={port}]/ethernet/state/negotiated-port-speed"
      - {metric: speed_gbps, path: "/interfaces/interface[name={port}]/ethernet/state/port-speed"}
      - {metric: rx_bytes, path: "/interfaces/interface[name={port}]/state/counters/in-octets"}
      - {metric: tx_bytes, path: "/interfaces/interface[name={port}]/state/counters/out-octets"}
      - {metric: rx_packets, path: "/interfaces/interface[name={port}]/state/counters/in-pkts"}
      - metric: rx_packets
        path: "/interfaces/interface[name={port}]/state/counters/in-unicast-pkts"
      - {metric: tx_packets, path: "/interfaces/interface[name={port}]/state/counters/out-pkts"}
      - metric: tx_packets
        path: "/interfaces/interface[name={port}]/state/counters/out-unicast-pkts"
      - {metric: rx_errors, path: "/interfaces/interface[name={port}]/state/counters/in-errors"}
      - {metric: tx_errors, path: "/interfaces/interface[name={port}]/state/counters/out-errors"}
      - metric: rx_crc_errors
        path: "/interfaces/interface[name={port}]/state/counters/in-fcs-errors"
      - metric: rx_crc_errors
        path: "/interfaces/interface[name={port}]/ethernet/state/counters/in-crc-errors"
      - metric: rx_symbol_errors
        path: "/interfaces/interface[name={port}]/ethernet/state/counters/in-symbol-error"
      - {metric: rx_discards, path: "/interfaces/interface[name={port}]/state/counters/in-discards"}
      - metric: tx_discards
        path: "/interfaces/interface[name={port}]/state/counters/out-discards"
      - metric: fec_corrected_blocks
        path: "/interfaces/interface[name={port}]/ethernet/state/counters/fec-corrected-blocks"
      - metric: fec_uncorrectable_blocks
        path: "/interfaces/interface[name={port}]/ethernet/state/counters/fec-uncorrectable-blocks"
      - metric: pre_fec_ber
        path: "/interfaces/interface[name={port}]/ethernet/state/pre-fec-ber/instant"
      - metric: rx_pause_frames
        path: "/interfaces/interface[name={port}]/ethernet/state/counters/in-mac-pause-frames"
      - metric: tx_pause_frames
        path: "/interfaces/interface[name={port}]/ethernet/state/counters/out-mac-pause-frames"
      - metric: tx_discards
        path: "/qos/interfaces/interface[interface-id={port}]/output/queues/queue[name={index}]/state/dropped-pkts"
      - metric: tx_ecn_marks
        path: "/qos/interfaces/interface[interface-id={port}]/output/queues/queue[name={index}]/state/ecn-marked-pkts"
      - metric: queue_bytes
        path: "/qos/interfaces/interface[interface-id={port}]/output/queues/queue[name={index}]/state/avg-queue-len"
      - metric: queue_bytes
        path: "/qos/interfaces/interface[interface-id={port}]/output/queues/queue[name={index}]/state/max-queue-len"
      - metric: transceiver
        path: "/components/component[name={module}]/transceiver/state/serial-no"
      - metric: rx_power_dbm
        path: "/components/component[name={module}]/transceiver/physical-channels/channel[index={index}]/state/input-power/instant"
      - metric: tx_power_dbm
        path: "/components/component[name={module}]/transceiver/physical-channels/channel[index={index}]/state/output-power/instant"
      - metric: rx_power_low_dbm
        path: "/components/component[name={module}]/transceiver/thresholds/threshold[severity={any}WARNING]/state/input-power-lower"
      - metric: rx_power_low_dbm
        path: "/components/component[name={module}]/transceiver/thresholds/threshold[severity=WARNING]/state/input-power-lower"
      - metric: pre_fec_ber
        path: "/components/component[name={module}]/transceiver/state/pre-fec-ber/instant"
      - metric: fec_corrected_bits
        path: "/components/component[name={module}]/transceiver/state/fec-corrected-bits"
      # Arista's name for a transceiver, for ports that do not give theirs.
      - metric: transceiver
        path: "/components/component[name={port} transceiver]/transceiver/state/serial-no"
      - metric: rx_power_dbm
        path: "/components/component[name={port} transceiver]/transceiver/physical-channels/channel[index={index}]/state/input-power/instant"
      - metric: tx_power_dbm
        path: "/components/component[name={port} transceiver]/transceiver/physical-channels/channel[index={index}]/state/output-power/instant"

  # SONiC's databases. Each reply is JSON, in which a port's name is one more element of the path.
  # COUNTERS calls ports by their aliases, and the other tables by their names.
  - name: sonic
    protocol: gnmi
    subscribe:
      - {target: COUNTERS_DB, path: COUNTERS/Ethernet*, by_alias: true}
      - {target: COUNTERS_DB, path: COUNTERS/Ethernet*/Queues, by_alias: true, optional: true}
      - {target: APPL_DB, path: PORT_TABLE}
      - {target: STATE_DB, path: TRANSCEIVER_INFO, optional: true, slow: true}
      - {target: STATE_DB, path: TRANSCEIVER_DOM_SENSOR, optional: true, slow: true}
      - {target: STATE_DB, path: TRANSCEIVER_DOM_THRESHOLD, optional: true, slow: true}
    survey:
      - {target: APPL_DB, path: LLDP_ENTRY_TABLE}
      - {target: APPL_DB, path: INTF_TABLE}
    read:
      - {metric: rx_bytes, path: "COUNTERS/{any}/{port}/SAI_PORT_STAT_IF_IN_OCTETS"}
      - {metric: tx_bytes, path: "COUNTERS/{any}/{port}/SAI_PORT_STAT_IF_OUT_OCTETS"}
      - {metric: rx_packets, path: "COUNTERS/{any}/{port}/SAI_PORT_STAT_IF_IN_UCAST_PKTS"}
      - {metric: tx_packets, path: "COUNTERS/{any}/{port}/SAI_PORT_STAT_IF_OUT_UCAST_PKTS"}
      - {metric: rx_errors, path: "COUNTERS/{any}/{port}/SAI_PORT_STAT_IF_IN_ERRORS"}
      - {metric: tx_errors, path: "COUNTERS/{any}/{port}/SAI_PORT_STAT_IF_OUT_ERRORS"}
      - {metric: rx_crc_errors, path: "COUNTERS/{any}/{port}/SAI_PORT_STAT_DOT3_STATS_FCS_ERRORS"}
      - metric: rx_crc_errors
        path: "COUNTERS/{any}/{port}/SAI_PORT_STAT_ETHER_STATS_CRC_ALIGN_ERRORS"
      - metric: rx_symbol_errors
        path: "COUNTERS/{any}/{port}/SAI_PORT_STAT_DOT3_STATS_SYMBOL_ERRORS"
      - {metric: rx_discards, path: "COUNTERS/{any}/{port}/SAI_PORT_STAT_IF_IN_DISCARDS"}
      - {metric: tx_discards, path: "COUNTERS/{any}/{port}/SAI_PORT_STAT_IF_OUT_DISCARDS"}
      - metric: fec_corrected_blocks
        path: "COUNTERS/{any}/{port}/SAI_PORT_STAT_IF_IN_FEC_CORRECTABLE_FRAMES"
      - metric: fec_uncorrectable_blocks
        path: "COUNTERS/{any}/{port}/SAI_PORT_STAT_IF_IN_FEC_NOT_CORRECTABLE_FRAMES"
      - metric: fec_corrected_bits
        path: "COUNTERS/{any}/{port}/SAI_PORT_STAT_IF_IN_FEC_CORRECTED_BITS"
      - {metric: rx_pause_frames, path: "COUNTERS/{any}/{port}/SAI_PORT_STAT_PAUSE_RX_PKTS"}
      - {metric: tx_pause_frames, path: "COUNTERS/{any}/{port}/SAI_PORT_STAT_PAUSE_TX_PKTS"}
      - {metric: rx_pfc_frames, path: "COUNTERS/{any}/{port}/SAI_PORT_STAT_PFC_{index}_RX_PKTS"}
      - {metric: tx_pfc_frames, path: "COUNTERS/{any}/{port}/SAI_PORT_STAT_PFC_{index}_TX_PKTS"}
      - metric: rx_pfc_microseconds
        path: "COUNTERS/{any}/{port}/SAI_PORT_STAT_PFC_{index}_RX_PAUSE_DURATION_US"
      - metric: tx_discards
        path: "COUNTERS/{any}/Queues/{port}:{index}/SAI_QUEUE_STAT_DROPPED_PACKETS"
      - metric: tx_ecn_marks
        path: "COUNTERS/{any}/Queues/{port}:{index}/SAI_QUEUE_STAT_WRED_ECN_MARKED_PACKETS"
      - metric: pfc_watchdog_trips
        path: "COUNTERS/{any}/Queues/{port}:{index}/PFC_WD_QUEUE_STATS_DEADLOCK_DETECTED"
      # The periodic watermark, since the other stands until someone clears it.
      - metric: queue_bytes
        path: "COUNTERS/{any}/Queues/{port}:{index}:periodic/SAI_QUEUE_STAT_SHARED_WATERMARK_BYTES"
      - metric: queue_bytes
        path: "COUNTERS/{any}/Queues/{port}:{index}/SAI_QUEUE_STAT_CURR_OCCUPANCY_BYTES"
      - {metric: alias, path: "PORT_TABLE/{port}/alias"}
      - {metric: up, path: "PORT_TABLE/{port}/oper_status", true_if: [up]}
      - {metric: enabled, path: "PORT_TABLE/{port}/admin_status", true_if: [up]}
      - {metric: speed_gbps, path: "PORT_TABLE/{port}/speed", scale: 0.001}
      - {metric: mtu_bytes, path: "PORT_TABLE/{port}/mtu"}
      - {metric: transceiver, path: "TRANSCEIVER_INFO/{port}/serial"}
      - {metric: rx_power_dbm, path: "TRANSCEIVER_DOM_SENSOR/{port}/rx{index}power", first_index: 1}
      - {metric: tx_power_dbm, path: "TRANSCEIVER_DOM_SENSOR/{port}/tx{index}power", first_index: 1}
      - {metric: rx_power_low_dbm, path: "TRANSCEIVER_DOM_THRESHOLD/{port}/rxpowerlowwarning"}
