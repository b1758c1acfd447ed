#pragma once

#include <functional>
#include <memory>
#include <ostream>

#include "tests/store/records.h"

namespace fabricscope::testing {

struct StoreEngine {
  // Opens the same store each time. The one before has been destroyed, with no other notice.
  using Opener = std::function<Result<std::unique_ptr<collector::Store>>()>;

  std::string name;
  // For a new and empty store, which may use the folder. Empty where the engine cannot run here.
  std::function<Opener(const std::filesystem::path& scratch)> create;
};

inline std::ostream& operator<<(std::ostream& out, const StoreEngine& engine) {
  return out << engine.name;
}

// INSTANTIATE_TEST_SUITE_P(Name, AnyStore, ::testing::Values(StoreEngine{...}));
class AnyStore : public ::testing::TestWithParam<StoreEngine> {
 protected:
  void SetUp() override {
    open = GetParam().create(scratch.path());
    if (!open) GTEST_SKIP() << GetParam().name << " cannot run here";
    reopen();
  }

  void reopen() {
    store.reset();
    store = must(open());
  }

  Scratch scratch;
  StoreEngine::Opener open;
  std::unique_ptr<collector::Store> store;
};

}  // namespace fabricscope::testing
