#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "agent/switches/field.h"
#include "proto/gnmi.pb.h"

namespace fabricscope::agent {

// Takes notifications apart into their leaves, which may come on their own or inside JSON. A path
// is its elements and their keys' values in turn.
class GnmiWalker {
 public:
  // Most leaves are of no interest, so a value is made only on demand.
  using Make = std::function<std::optional<Field>()>;

  class Sink {
   public:
    virtual ~Sink() = default;
    // The values of a leaf-list come one by one.
    virtual void take_leaf(std::span<const std::string_view> path, const Make& make,
                           bool first) = 0;
    virtual void remove(std::span<const std::string_view> path) = 0;
    virtual void complain(std::string problem) = 0;
  };

  // An entry of a list in JSON is known by the first of `key_names` that is among its members.
  GnmiWalker(std::vector<std::string> key_names, Sink& sink);
  ~GnmiWalker();

  void walk(const gnmi::Notification& notification);

 private:
  class Steps;

  std::unique_ptr<Steps> steps_;
};

}  // namespace fabricscope::agent
