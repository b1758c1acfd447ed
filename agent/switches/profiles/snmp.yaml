# Of two rules for one metric, the first that the switch answers stands. A profile's own rules go
# before those of the one that it extends.
profiles:
  # IF-MIB, EtherLike-MIB and IEEE8021-PFC-MIB. Requests are pauses sent, and indications received.
  - name: snmp
    protocol: snmp
    read:
      - {metric: port_name, oid: "1.3.6.1.2.1.31.1.1.1.1.{port}"}
      - {metric: port_name, oid: "1.3.6.1.2.1.2.2.1.2.{port}"}
      - {metric: enabled, oid: "1.3.6.1.2.1.2.2.1.7.{port}", true_if: [1]}
      - {metric: up, oid: "1.3.6.1.2.1.2.2.1.8.{port}", true_if: [1]}
      - {metric: changed_at, oid: "1.3.6.1.2.1.2.2.1.9.{port}", scale: 0.01}
      - {metric: cleared_at, oid: "1.3.6.1.2.1.31.1.1.1.19.{port}"}
      - {metric: speed_gbps, oid: "1.3.6.1.2.1.31.1.1.1.15.{port}", scale: 0.001}
      - {metric: mtu_bytes, oid: "1.3.6.1.2.1.2.2.1.4.{port}"}
      - {metric: rx_bytes, oid: "1.3.6.1.2.1.31.1.1.1.6.{port}"}
      - {metric: tx_bytes, oid: "1.3.6.1.2.1.31.1.1.1.10.{port}"}
      - {metric: rx_packets, oid: "1.3.6.1.2.1.31.1.1.1.7.{port}"}
      - {metric: tx_packets, oid: "1.3.6.1.2.1.31.1.1.1.11.{port}"}
      - {metric: rx_discards, oid: "1.3.6.1.2.1.2.2.1.13.{port}"}
      - {metric: tx_discards, oid: "1.3.6.1.2.1.2.2.1.19.{port}"}
      - {metric: rx_errors, oid: "1.3.6.1.2.1.2.2.1.14.{port}"}
      - {metric: tx_errors, oid: "1.3.6.1.2.1.2.2.1.20.{port}"}
      - {metric: rx_crc_errors, oid: "1.3.6.1.2.1.10.7.11.1.2.{port}"}
      - {metric: rx_crc_errors, oid: "1.3.6.1.2.1.10.7.2.1.3.{port}"}
      - {metric: rx_symbol_errors, oid: "1.3.6.1.2.1.10.7.11.1.6.{port}"}
      - {metric: rx_symbol_errors, oid: "1.3.6.1.2.1.10.7.2.1.18.{port}"}
      - {metric: rx_pause_frames, oid: "1.3.6.1.2.1.10.7.10.1.5.{port}"}
      - {metric: rx_pause_frames, oid: "1.3.6.1.2.1.10.7.10.1.3.{port}"}
      - {metric: tx_pause_frames, oid: "1.3.6.1.2.1.10.7.10.1.6.{port}"}
      - {metric: tx_pause_frames, oid: "1.3.6.1.2.1.10.7.10.1.4.{port}"}
      - {metric: tx_pfc_frames, oid: "1.3.111.2.802.1.1.21.1.1.1.2.{port}"}
      - {metric: rx_pfc_frames, oid: "1.3.111.2.802.1.1.21.1.1.1.3.{port}"}

  - name: snmp-arista
    extends: snmp
    read:
      - {metric: tx_pfc_frames, oid: "1.3.6.1.4.1.30065.3.11.1.1.1.3.{port}.{index}"}
      - {metric: rx_pfc_frames, oid: "1.3.6.1.4.1.30065.3.11.1.1.1.4.{port}.{index}"}
      - {metric: pfc_watchdog_trips, oid: "1.3.6.1.4.1.30065.3.11.1.2.1.4.{port}.{index}"}
      - {metric: tx_ecn_marks, oid: "1.3.6.1.4.1.30065.3.13.1.9.1.4.{port}.{index}"}
      - metric: rx_power_dbm
        oid: "1.3.6.1.2.1.99.1.1.1"
        entity: "DOM RX Power Sensor for {port}"
        index: 0
      - metric: tx_power_dbm
        oid: "1.3.6.1.2.1.99.1.1.1"
        entity: "DOM TX Power Sensor for {port}"
        index: 0
      - metric: transceiver
        oid: "1.3.6.1.2.1.47.1.1.1.1.11"
        entity: "Xcvr for {port}"

  # Not cpfcIfRequests and cpfcIfIndications, which on SONiC count priority 3 alone.
  - name: snmp-sonic
    extends: snmp
    read:
      - {metric: tx_pfc_frames, oid: "1.3.6.1.4.1.9.9.813.1.2.1.2.{port}.{index}"}
      - {metric: rx_pfc_frames, oid: "1.3.6.1.4.1.9.9.813.1.2.1.3.{port}.{index}"}

  - name: snmp-nxos
    extends: snmp-sonic
    read:
      - metric: rx_power_dbm
        oid: "1.3.6.1.4.1.9.9.91.1.1.1.1"
        entity: "{port} Lane {index} Transceiver Receive Power Sensor"
        first_index: 1
      - metric: tx_power_dbm
        oid: "1.3.6.1.4.1.9.9.91.1.1.1.1"
        entity: "{port} Lane {index} Transceiver Transmit Power Sensor"
        first_index: 1

  - name: snmp-cumulus
    extends: snmp
    read:
      - {metric: rx_pfc_frames, oid: "1.3.6.1.4.1.40310.2.2.3.1.4.{port}", index: 0}
      - {metric: tx_pfc_frames, oid: "1.3.6.1.4.1.40310.2.2.3.1.5.{port}", index: 0}
      - {metric: rx_pfc_frames, oid: "1.3.6.1.4.1.40310.2.2.3.1.6.{port}", index: 1}
      - {metric: tx_pfc_frames, oid: "1.3.6.1.4.1.40310.2.2.3.1.7.{port}", index: 1}
      - {metric: rx_pfc_frames, oid: "1.3.6.1.4.1.40310.2.2.3.1.8.{port}", index: 2}
      - {metric: tx_pfc_frames, oid: "1.3.6.1.4.1.40310.2.2.3.1.9.{port}", index: 2}
      - {metric: rx_pfc_frames, oid: "1.3.6.1.4.1.40310.2.2.3.1.10.{port}", index: 3}
      - {metric: tx_pfc_frames, oid: "1.3.6.1.4.1.40310.2.2.3.1.11.{port}", index: 3}
      - {metric: rx_pfc_frames, oid: "1.3.6.1.4.1.40310.2.2.3.1.12.{port}", index: 4}
      - {metric: tx_pfc_frames, oid: "1.3.6.1.4.1.40310.2.2.3.1.13.{port}", index: 4}
      - {metric: rx_pfc_frames, oid: "1.3.6.1.4.1.40310.2.2.3.1.14.{port}", index: 5}
      - {metric: tx_pfc_frames, oid: "1.3.6.1.4.1.40310.2.2.3.1.15.{port}", index: 5}
      - {metric: rx_pfc_frames, oid: "1.3.6.1.4.1.40310.2.2.3.1.16.{port}", index: 6}
      - {metric: tx_pfc_frames, oid: "1.3.6.1.4.1.40310.2.2.3.1.17.{port}", index: 6}
      - {metric: rx_pfc_frames, oid: "1.3.6.1.4.1.40310.2.2.3.1.18.{port}", index: 7}
      - {metric: tx_pfc_frames, oid: "1.3.6.1.4.1.40310.2.2.3.1.19.{port}", index: 7}
      - {metric: tx_ecn_marks, oid: "1.3.6.1.4.1.40310.2.2.6.1.7.{port}.{index}"}

  - name: snmp-onyx
    extends: snmp
    read:
      - {metric: rx_pfc_frames, oid: "1.3.6.1.4.1.33049.15.1.2.1.3.{port}.{index}"}
      - {metric: rx_pfc_microseconds, oid: "1.3.6.1.4.1.33049.15.1.2.1.4.{port}.{index}", scale: 1000}
      - {metric: tx_pfc_frames, oid: "1.3.6.1.4.1.33049.15.1.2.1.5.{port}.{index}"}
      - {metric: tx_pfc_microseconds, oid: "1.3.6.1.4.1.33049.15.1.2.1.6.{port}.{index}", scale: 1000}
      - metric: rx_power_dbm
        oid: "1.3.6.1.2.1.99.1.1.1"
        entity: "{port} Port Module Sensor, Rx Power, Channel {index}"
        first_index: 1
      - metric: tx_power_dbm
        oid: "1.3.6.1.2.1.99.1.1.1"
        entity: "{port} Port Module Sensor, Tx Power, Channel {index}"
        first_index: 1

  - name: snmp-junos
    extends: snmp
    read:
      - {metric: tx_pfc_frames, oid: "1.3.6.1.4.1.2636.3.15.11.1.3.{port}.{index}"}
      - {metric: rx_pfc_frames, oid: "1.3.6.1.4.1.2636.3.15.11.1.4.{port}.{index}"}
      - {metric: rx_power_dbm, oid: "1.3.6.1.4.1.2636.3.60.1.2.1.1.6.{port}.{index}", scale: 0.01}
      - {metric: tx_power_dbm, oid: "1.3.6.1.4.1.2636.3.60.1.2.1.1.8.{port}.{index}", scale: 0.01}
