#include "agent/switches/module.h"

#include <dlfcn.h>

#include <filesystem>
#include <mutex>

namespace fabricscope::agent {

Result<void*> load_module(std::string_view file, const char* symbol) {
  std::error_code error;
  const std::filesystem::path module =
      std::filesystem::read_symlink("/proc/self/exe", error).parent_path().parent_path() /
      "lib/fabricscope" / file;
  // The loader's own lock orders threads that come at once, but ThreadSanitizer cannot see that.
  static std::mutex loading;
  const std::scoped_lock lock(loading);
  void* library = ::dlopen(module.c_str(), RTLD_NOW | RTLD_NODELETE);
  void* entry = library == nullptr ? nullptr : ::dlsym(library, symbol);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the error by thread.
  if (entry == nullptr) return fail("{}", ::dlerror());
  return entry;
}

}  // namespace fabricscope::agent
