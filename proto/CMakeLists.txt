set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

set(definitions acceptance.proto agent.proto alerts.proto analyzer.proto api.proto balance.proto
                counters.proto delivery.proto discovery.proto doctor.proto fabric.proto fleet.proto gnmi.proto
                hook.proto job_signals.proto jobs.proto journal.proto log.proto page.proto
                port_plan.proto probe_control.proto recovery.proto report.proto survey.proto
                ticket.proto triage.proto)
list(APPEND definitions cluster.proto duty.proto)
list(APPEND definitions circuits.proto history.proto planes.proto rings.proto)
foreach(definition ${definitions})
  get_filename_component(name ${definition} NAME_WE)
  list(APPEND outputs ${generated}/proto/${name}.pb.cc ${generated}/proto/${name}.pb.h)
endforeach()
list(TRANSFORM definitions PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
add_custom_command(
  OUTPUT ${outputs}
  COMMAND protobuf::protoc --proto_path=${PROJECT_SOURCE_DIR} --cpp_out=${generated} ${definitions}
  DEPENDS ${definitions}
  COMMENT "Generating the protobuf messages")

add_library(fabricscope_proto STATIC ${outputs})
set_target_properties(fabricscope_proto PROPERTIES UNITY_BUILD OFF)
target_include_directories(fabricscope_proto SYSTEM PUBLIC ${generated})
target_link_libraries(fabricscope_proto PUBLIC protobuf::libprotobuf)
