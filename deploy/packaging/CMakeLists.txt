# What `cmake --install` installs, in the components agent, gnmi, snmp, server and cli.

# The programs look for lib/fabricscope beside their own bin, and systemd has no lib64, so these
# folders are not GNUInstallDirs'.
install(TARGETS fabricscope-agent DESTINATION bin COMPONENT agent)
install(TARGETS fabricscope_grpc DESTINATION lib/fabricscope COMPONENT gnmi)
install(TARGETS fabricscope_snmp DESTINATION lib/fabricscope COMPONENT snmp)
install(TARGETS fabricscope-collector fabricscope-analyzer fabricscope-hook
        DESTINATION bin COMPONENT server)
install(TARGETS fabricscope DESTINATION bin COMPONENT cli)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION share/doc/fabricscope COMPONENT cli)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/dashboards/ DESTINATION share/fabricscope/dashboards
        COMPONENT server PATTERN fabricboards EXCLUDE PATTERN generate EXCLUDE)
install(FILES ../examples/step_timer.py DESTINATION share/fabricscope COMPONENT agent)
install(PROGRAMS ../examples/slurm-prolog.sh DESTINATION share/fabricscope COMPONENT cli)

function(fabricscope_install_services component)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "DAEMONS;DROP_INS")
  install(FILES ../systemd/${component}.sysusers DESTINATION lib/sysusers.d
          RENAME fabricscope-${component}.conf COMPONENT ${component})
  list(TRANSFORM given_DROP_INS REPLACE "(.+)" "../systemd/drop-ins/\\1.conf")
  install(FILES ${given_DROP_INS} DESTINATION share/fabricscope/${component}-drop-ins
          COMPONENT ${component})
  install(CODE "set(component ${component})
                set(daemons ${given_DAEMONS})
                include(\"${CMAKE_CURRENT_SOURCE_DIR}/install_services.cmake\")"
          COMPONENT ${component})
endfunction()

fabricscope_install_services(agent DAEMONS agent
  DROP_INS infiniband-management job-files lldp old-kernel poller transceivers)
fabricscope_install_services(server DAEMONS collector analyzer
  DROP_INS infiniband-management sudo-hooks)

find_program(PYTHON3 python3)
if(NOT PYTHON3)
  message(WARNING "There is no python3, so no man page or shell completion will be installed")
  return()
endif()

file(GLOB manual_sources CONFIGURE_DEPENDS fabricpack/*.py)
function(fabricscope_install_manual program section component)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${program})
  set(page ${folder}/man/man${section}/${program}.${section})
  add_custom_command(OUTPUT ${page}
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${folder}
    COMMAND ${PYTHON3} -B -m fabricpack.manuals $<TARGET_FILE:${program}> ${section} ${folder}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    DEPENDS ${program} ${manual_sources}
    COMMENT "Writing the man pages and completion of ${program}" VERBATIM)
  add_custom_target(${program}-manual ALL DEPENDS ${page})
  add_dependencies(programs ${program}-manual)
  install(DIRECTORY ${folder}/ DESTINATION share COMPONENT ${component})
endfunction()

# Writing a manual runs its program, which a sanitizer's checks at exit would make slow and brittle.
if(NOT FABRICSCOPE_SANITIZE)
  fabricscope_install_manual(fabricscope 1 cli)
  fabricscope_install_manual(fabricscope-agent 8 agent)
  fabricscope_install_manual(fabricscope-collector 8 server)
  fabricscope_install_manual(fabricscope-analyzer 8 server)
  fabricscope_install_manual(fabricscope-hook 8 server)
endif()
