cmake_minimum_required(VERSION 3.25)
project(fabricscope VERSION 0.1.0 LANGUAGES CXX)

option(FABRICSCOPE_TESTS "Build the unit tests" ON)
option(FABRICSCOPE_FUZZ "Build for libFuzzer, with Clang, as tests/fuzz/run does" OFF)
option(FABRICSCOPE_WERROR "Treat warnings as errors" OFF)
# Most of a file's compile time is its headers, so compiling eight at once halves a clean build. The
# price is that file-local names must be unique within a target.
option(CMAKE_UNITY_BUILD "Compile source files in batches" ON)
# Most of a batch's time goes on its headers.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 24 CACHE STRING "Source files in a batch")
set(FABRICSCOPE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_program(CCACHE ccache)
if(CCACHE)
  # With a base directory, checkouts in different folders share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

find_package(Boost 1.81 REQUIRED CONFIG)
find_package(CURL REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Protobuf REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(fmt REQUIRED)
find_package(simdjson REQUIRED)
find_package(spdlog REQUIRED)
find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp REQUIRED)
find_path(EXPECTED_INCLUDE_DIR tl/expected.hpp REQUIRED)
pkg_check_modules(ibverbs REQUIRED IMPORTED_TARGET libibverbs)
pkg_check_modules(grpc REQUIRED IMPORTED_TARGET grpc++)
pkg_check_modules(ibmad REQUIRED IMPORTED_TARGET libibmad libibnetdisc libibumad)
pkg_check_modules(mnl REQUIRED IMPORTED_TARGET libmnl)
pkg_check_modules(netsnmp REQUIRED IMPORTED_TARGET netsnmp)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

# Each top-level folder is reached through an include directory that holds that folder alone, so a
# target can include only the folders of the targets that it links.
function(fabricscope_expose target folder)
  set(root ${PROJECT_BINARY_DIR}/include/${folder})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${root}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${root})
endfunction()

# Under 16,384 agents' messages glibc's malloc takes two fifths of the collector's time, and it never
# gives back what a burst of them took. Sanitizers bring their own.
function(fabricscope_use_jemalloc target)
  if(NOT FABRICSCOPE_SANITIZE AND NOT FABRICSCOPE_FUZZ)
    pkg_check_modules(jemalloc REQUIRED IMPORTED_TARGET jemalloc)
    target_link_libraries(${target} PRIVATE PkgConfig::jemalloc)
  endif()
endfunction()

add_subdirectory(proto)

# Designated initializers leave members to their defaults on purpose, and in a batch GCC takes every
# source file for a header.
add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Wno-sign-conversion
                    -Wnon-virtual-dtor -Wno-missing-field-initializers -Wno-subobject-linkage)
if(FABRICSCOPE_WERROR)
  add_compile_options(-Werror)
endif()
# What is not sanitized has the flags of the ordinary build, and so is in ccache: the generated
# messages, like the library behind them, and for threads what only a main thread runs.
if(FABRICSCOPE_SANITIZE)
  set(flags -fsanitize=${FABRICSCOPE_SANITIZE} $<$<CONFIG:Release>:-O1> -g1 -Wno-error)
  if(FABRICSCOPE_SANITIZE STREQUAL thread)
    set(plain acceptance analyzer archive cli import jobs metrics on_call page plan report ticket)
    list(TRANSFORM plain PREPEND fabricscope_)
    list(APPEND plain fabricscope fabricscope-hook)
    # With that macro protobuf's headers lay a map out otherwise than its library does.
    list(APPEND flags -U__SANITIZE_THREAD__ -D_GLIBCXX_TSAN=1)
    add_compile_options("$<$<NOT:$<IN_LIST:$<TARGET_PROPERTY:NAME>,${plain}>>:${flags}>")
  else()
    add_compile_options(${flags} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  endif()
  add_link_options(-fsanitize=${FABRICSCOPE_SANITIZE} -fuse-ld=gold)
endif()
# The generated messages are left as they are: their branches would only mislead the search.
if(FABRICSCOPE_FUZZ)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow,fuzzer-no-link)
  # UBSan's checks of every pointer would double the compile time, and ASan catches most of that.
  add_compile_options(-O1 ${sanitizers} -fno-sanitize-recover=all
                      -fno-sanitize=alignment,function,null,object-size,pointer-overflow,vptr
                      -fno-sanitize-coverage=stack-depth -w)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(${sanitizers})
endif()

add_subdirectory(common)
add_subdirectory(agent)
add_subdirectory(collector)
add_subdirectory(analyzer)
add_subdirectory(deploy/hooks)
add_custom_target(programs DEPENDS fabricscope-agent fabricscope-collector fabricscope-analyzer
                                   fabricscope fabricscope-hook)
add_subdirectory(deploy/packaging)

if(FABRICSCOPE_SANITIZE MATCHES address)
  # The tests spend less time in these than optimizing them would take.
  foreach(library acceptance cli daemon import job_formats job_watch lldp metrics page recovery
                  report switches ticket)
    target_compile_options(fabricscope_${library} PRIVATE -O0)
  endforeach()
endif()

if(FABRICSCOPE_FUZZ)
  add_subdirectory(tests/fuzz)
elseif(FABRICSCOPE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
