#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>

#include <boost/container/flat_map.hpp>

#include "agent/counters/source.h"
#include "agent/switches/gnmi_walker.h"

namespace fabricscope::agent {

gnmi::SubscribeRequest subscribe_request(const Profile& profile, const Subscription& subscription,
                                         Duration sample_interval);

// The latest value of each leaf that a profile has a rule for. A leaf is timed by its arrival.
class GnmiTree : private GnmiWalker::Sink {
 public:
  using Moment = Source::Clock::time_point;

  explicit GnmiTree(std::shared_ptr<const Profile> profile);

  void apply(Moment now, size_t stream, const gnmi::Notification& notification);
  // Drops what came by this stream.
  void forget(size_t stream);
  void complain(std::string problem) override { sorter_.complain(std::move(problem)); }

  // A port whose counts have not come for `unchanged_after` is taken to have stood still until now.
  Reading snapshot(Moment now, Duration unchanged_after);
  // Its name, if it has none.
  std::string alias_of(std::string_view port) const;

 private:
  struct Leaf {
    Field field;
    size_t stream = 0;
  };
  // A port or a module. Its leaves are by rule and index, and so in the order of the rules.
  struct Holder {
    boost::container::flat_map<std::pair<size_t, std::optional<uint32_t>>, Leaf> leaves;
    std::vector<uint32_t> lanes;
    std::optional<Moment> counted_at;
  };
  using Holders = std::map<std::string, Holder, std::less<>>;

  void take_leaf(std::span<const std::string_view> path, const GnmiWalker::Make& make,
                 bool first) override;
  void remove(std::span<const std::string_view> path) override;
  Holder* holder_for(const NamePattern::Captures& named);
  void add_leaves(const Holder& holder, Moment now, Duration unchanged_after, PortReading& port);
  void add_module(const Holder& of_port, PortReading& port);

  std::shared_ptr<const Profile> profile_;
  std::unordered_multimap<std::string, size_t> rules_by_stem_;  // of their last element
  Holders ports_;
  Holders aliased_;  // ports, by their alias
  Holders modules_;
  FieldSorter sorter_;
  GnmiWalker walker_;
  std::string stem_;
  // Of the notification being applied.
  Moment now_;
  size_t stream_ = 0;
};

}  // namespace fabricscope::agent
