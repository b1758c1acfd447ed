file(GLOB web_files CONFIGURE_DEPENDS ../web/*.css ../web/*.html ../web/*.js ../web/*.svg)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/web_files.cc)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} "-Dfiles=${web_files}" -Doutput=${embedded}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${web_files} embed.cmake
  COMMENT "Embedding the triage page"
  VERBATIM)
set_source_files_properties(${embedded} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_library(fabricscope_page STATIC
  atlas.cc
  device_view.cc
  drawing.cc
  fabric_map.cc
  failing_flows.cc
  ranking.cc
  search.cc
  ${embedded})
target_link_libraries(fabricscope_page PUBLIC fabricscope_analyzer)
