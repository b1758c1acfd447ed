"""Made-up sysfs trees, laid out as the kernel lays out an InfiniBand adapter."""

from collections.abc import Mapping
from pathlib import Path

_PORT_COUNTERS = """
    VL15_dropped excessive_buffer_overrun_errors link_downed link_error_recovery
    local_link_integrity_errors multicast_rcv_packets multicast_xmit_packets
    port_rcv_constraint_errors port_rcv_data port_rcv_errors port_rcv_packets
    port_rcv_remote_physical_errors port_rcv_switch_relay_errors port_xmit_constraint_errors
    port_xmit_data port_xmit_discards port_xmit_packets port_xmit_wait symbol_error
    unicast_rcv_packets unicast_xmit_packets""".split()
_HW_COUNTERS = """
    duplicate_request implied_nak_seq_err lifespan local_ack_timeout_err out_of_buffer
    out_of_sequence packet_seq_err req_cqe_error req_cqe_flush_error req_remote_access_errors
    req_remote_invalid_request resp_cqe_error resp_cqe_flush_error resp_local_length_error
    resp_remote_access_errors rnr_nak_retry_err roce_adp_retrans roce_adp_retrans_to
    roce_slow_restart roce_slow_restart_cnps roce_slow_restart_trans rx_atomic_requests
    rx_dct_connect rx_icrc_encapsulated rx_read_requests rx_write_requests""".split()


def write_files(folder: Path, files: Mapping[str, object]) -> None:
    for name, value in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{value}\n", encoding="utf-8", errors="surrogateescape")


def add_adapter(root: Path, name: str, hw_counters: bool = True) -> Path:
    """One of mlx5, whose counters all read 0. Returns the folder of its port."""
    device = root / "class/infiniband" / name
    write_files(device, {"fw_ver": "28.41.1000", "board_id": "MT_0000000838", "hca_type": "MT4129"})
    port = device / "ports/1"
    write_files(port, {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "link_layer": "InfiniBand",
                       "rate": "400 Gb/sec (4X NDR)"})
    write_files(port / "counters", dict.fromkeys(_PORT_COUNTERS, 0))
    if hw_counters:
        write_files(port / "hw_counters", dict.fromkeys(_HW_COUNTERS, 0))
    return port


def add_addressed_port(root: Path, name: str, gid: str, interface: str | None = None) -> Path:
    """An adapter with one GID and a uverbs device. With an `interface` it is RoCE, not InfiniBand.

    Returns the folder of its port.
    """
    port = add_adapter(root, name, hw_counters=False)
    if interface is None:
        write_files(port, {"gids/0": gid, "pkeys/0": "0xffff"})
    else:
        write_files(port, {"link_layer": "Ethernet", "gids/3": gid, "gid_attrs/types/3": "RoCE v2",
                           "gid_attrs/ndevs/3": interface})
    verbs = root / "class/infiniband_verbs"
    write_files(verbs, {f"uverbs{len(list(verbs.glob('*')))}/ibdev": name})
    return port
