# Installs the units and configs of `daemons`, which belong to `component`. It runs during the
# install, because only then is the prefix known.

get_filename_component(deploy "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)
get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}" ABSOLUTE)
# The last is the tarball's.
if(prefix MATCHES "^/(usr|usr/local|opt/fabricscope-agent)$")
  set(etc /etc/fabricscope)
else()
  set(etc "${prefix}/etc/fabricscope")
endif()

function(install_with_paths source target)
  file(READ "${source}" text)
  string(REPLACE "/etc/fabricscope" "${etc}" text "${text}")
  string(REPLACE "=/usr/bin/fabricscope" "=${prefix}/bin/fabricscope" text "${text}")
  message(STATUS "Installing: $ENV{DESTDIR}${target}")
  file(WRITE "$ENV{DESTDIR}${target}" "${text}")
  file(CHMOD "$ENV{DESTDIR}${target}" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} "${target}" PARENT_SCOPE)
endfunction()

install_with_paths("${deploy}/systemd/${component}.tmpfiles"
                   "${prefix}/lib/tmpfiles.d/fabricscope-${component}.conf")
foreach(daemon IN LISTS daemons)
  install_with_paths("${deploy}/systemd/fabricscope-${daemon}.service"
                     "${prefix}/lib/systemd/system/fabricscope-${daemon}.service")
  install_with_paths("${deploy}/config/${daemon}.yaml" "${prefix}/share/fabricscope/${daemon}.yaml")
  if(EXISTS "$ENV{DESTDIR}${etc}/${daemon}.yaml")
    message(STATUS "Keeping: $ENV{DESTDIR}${etc}/${daemon}.yaml")
  else()
    install_with_paths("${deploy}/config/${daemon}.yaml" "${etc}/${daemon}.yaml")
  endif()
endforeach()
