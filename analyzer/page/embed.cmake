# Writes `output`, which defines web_files() with the bytes of `files`.
set(arrays "")
set(entries "")
set(number 0)
foreach(file ${files})
  file(READ ${file} bytes HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${bytes}")
  get_filename_component(name ${file} NAME)
  string(APPEND arrays "static const char kFile${number}[] = {${bytes}};\n")
  string(APPEND entries "{\"${name}\", {kFile${number}, sizeof kFile${number}}},\n")
  math(EXPR number "${number} + 1")
endforeach()
file(WRITE ${output} "// NOLINTBEGIN
#include \"analyzer/page/web_files.h\"
${arrays}
std::vector<fabricscope::page::WebFile> fabricscope::page::web_files() { return {${entries}}; }
// NOLINTEND
")
