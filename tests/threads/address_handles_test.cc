// The threads that only an RDMA device would start. This program has its own ibv_create_ah.

#include "agent/transport/address_handles.h"

#include <atomic>
#include <cerrno>
#include <thread>

#include <gtest/gtest.h>

namespace {

constexpr uint32_t kDeadLabel = 13;

std::atomic<bool> gateway_answers;
std::atomic<int> handles_alive;

}  // namespace

// Relaxed, so that these counts order nothing, and hide no race.
ibv_ah* ibv_create_ah(ibv_pd* /*pd*/, ibv_ah_attr* attr) {
  while (!gateway_answers.load(std::memory_order_relaxed))
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  if (attr->grh.flow_label == kDeadLabel) {
    errno = ETIMEDOUT;
    return nullptr;
  }
  handles_alive.fetch_add(1, std::memory_order_relaxed);
  return new ibv_ah{.handle = attr->grh.flow_label};
}

int ibv_destroy_ah(ibv_ah* ah) {
  handles_alive.fetch_sub(1, std::memory_order_relaxed);
  delete ah;
  return 0;
}

namespace fabricscope::agent {
namespace {

bool is_not_yet(const tl::expected<ibv_ah*, SendOutcome>& found) {
  return !found && found.error().status == SendOutcome::kNotYet;
}

TEST(AddressHandles, ASilentGatewayStallsNobodyAndEachKeyGetsItsOwn) {
  constexpr uint32_t kKeys = 32;
  {
    AddressHandles handles(nullptr, 1, 0, AddressHandles::Kind::kRoce);
    gateway_answers = false;
    for (uint32_t label = 0; label < kKeys; ++label)
      EXPECT_TRUE(is_not_yet(handles.find({.flow_label = label})));
    gateway_answers = true;
    for (uint32_t label = 0; label < kKeys; ++label) {
      while (is_not_yet(handles.find({.flow_label = label}))) std::this_thread::yield();
      const auto found = handles.find({.flow_label = label});
      ASSERT_EQ(found.has_value(), label != kDeadLabel);
      EXPECT_TRUE(found ? (*found)->handle == label
                        : found.error().status == SendOutcome::kUnresolved);
    }
    EXPECT_EQ(handles_alive, kKeys - 1);
    // One is still being made as the port closes.
    gateway_answers = false;
    EXPECT_TRUE(is_not_yet(handles.find({.flow_label = kKeys})));
    gateway_answers = true;
  }
  EXPECT_EQ(handles_alive, 0);
}

// tests/threads/run first makes sure that this is reported.
TEST(ThreadSanitizer, DISABLED_SeesARace) {
  int shared = 0;
  {
    const std::jthread one([&] { ++shared; });
    const std::jthread other([&] { ++shared; });
  }
  EXPECT_GT(shared, 0);
}

}  // namespace
}  // namespace fabricscope::agent
