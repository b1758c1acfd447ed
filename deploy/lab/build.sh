# shellcheck shell=bash
# Sourced by deploy/quickstart and tests/run, from the top of the checkout.

# build [TARGET]: configures build/ unless that is done, and builds with a line for each step.
build() {
  if [[ ! -f build/CMakeCache.txt ]]; then
    cmake -B build -G Ninja
  elif [[ ! -f build/build.ninja && ! -f build/Makefile ]]; then
    cmake -B build # An earlier attempt failed, and its choice of generator stands.
  fi
  cmake --build build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(build_jobs)}" ${1:+--target "$1"}
}

# One job per core, as far as memory allows: a file that includes Beast takes well over 1 GiB.
build_jobs() {
  local cores kibibytes jobs
  cores=$(nproc)
  read -r _ kibibytes _ < <(grep '^MemAvailable:' /proc/meminfo)
  jobs=$((kibibytes / (1536 * 1024)))
  echo $((jobs < 1 ? 1 : jobs < cores ? jobs : cores))
}
