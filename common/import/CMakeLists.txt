# An agent that sweeps a subnet must name its nodes as an import would.
add_library(fabricscope_infiniband_names STATIC readers/infiniband_names.cc)
target_link_libraries(fabricscope_infiniband_names PUBLIC fabricscope_common)

# What lldpd prints, which agents read too.
add_library(fabricscope_lldp STATIC readers/json_values.cc readers/lldp_dump.cc)
target_link_libraries(fabricscope_lldp PUBLIC fabricscope_common PRIVATE simdjson::simdjson)

# Other people's descriptions of a fabric. Only the command line needs these.
add_library(fabricscope_import STATIC
  cable_matcher.cc
  cable_sheet.cc
  csv_table.cc
  document.cc
  formats.cc
  importer.cc
  ledger.cc
  management.cc
  merge.cc
  netbox.cc
  own_format.cc
  port_index.cc
  roles.cc
  roster.cc
  topology_writer.cc)
target_link_libraries(fabricscope_import
  PUBLIC fabricscope_lldp fabricscope_common fabricscope_infiniband_names
  PRIVATE simdjson::simdjson)
target_sources(fabricscope_import PRIVATE
  readers/containerlab.cc
  readers/dot_tokens.cc
  readers/graphviz.cc
  readers/ibnetdiscover.cc
  readers/lldp_json.cc
  readers/lldp_neighbors.cc
  readers/lldp_text.cc
  readers/readers.cc
  readers/slurm.cc
  readers/sonic.cc
  readers/survey_draft.cc)
