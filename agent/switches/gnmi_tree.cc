#include "agent/switches/gnmi_tree.h"

#include <algorithm>
#include <set>

namespace fabricscope::agent {
namespace {

// A switch that makes names up must not use up the memory.
constexpr size_t kMostHolders = 4096;

template <class Leaves, class Goes>
void erase_leaves(Leaves& leaves, Goes goes) {
  leaves.erase(std::remove_if(leaves.begin(), leaves.end(), goes), leaves.end());
}

bool matches_start(const Rule& rule, std::span<const std::string_view> path,
                   NamePattern::Captures& captures) {
  if (path.size() > rule.path.size()) return false;
  for (size_t at = path.size(); at-- > 0;) {
    if (!rule.path[at].match(path[at], captures)) return false;
  }
  return true;
}

}  // namespace

gnmi::SubscribeRequest subscribe_request(const Profile& profile, const Subscription& subscription,
                                         Duration sample_interval) {
  using List = gnmi::SubscriptionList;
  gnmi::SubscribeRequest request;
  List& list = *request.mutable_subscribe();
  if (!subscription.target.empty()) list.mutable_prefix()->set_target(subscription.target);
  if (profile.encoding != "json") {
    list.set_encoding(profile.encoding == "proto" ? List::PROTO : List::JSON_IETF);
  }
  gnmi::Subscription& entry = *list.add_subscription();
  entry.set_mode(gnmi::Subscription::SAMPLE);
  entry.set_sample_interval(std::chrono::nanoseconds(sample_interval).count());
  entry.mutable_path()->set_origin(subscription.origin);
  for (const PathElement& it : subscription.path) {
    gnmi::PathElem& element = *entry.mutable_path()->add_elem();
    element.set_name(it.name);
    element.mutable_key()->insert(it.keys.begin(), it.keys.end());
  }
  return request;
}

GnmiTree::GnmiTree(std::shared_ptr<const Profile> profile)
    : profile_(std::move(profile)), sorter_(*profile_), walker_(profile_->key_names, *this) {
  for (size_t rule = 0; rule < profile_->rules.size(); ++rule) {
    rules_by_stem_.emplace(profile_->rules[rule].path.back().stem(), rule);
  }
}

void GnmiTree::apply(Moment now, size_t stream, const gnmi::Notification& notification) {
  now_ = now;
  stream_ = stream;
  walker_.walk(notification);
}

void GnmiTree::take_leaf(std::span<const std::string_view> path, const GnmiWalker::Make& make,
                         bool first) {
  NamePattern::write_stem(path.back(), stem_);
  for (auto [it, end] = rules_by_stem_.equal_range(stem_); it != end; ++it) {
    const Rule& rule = profile_->rules[it->second];
    NamePattern::Captures named;
    if (rule.path.size() != path.size() || !matches_start(rule, path, named)) continue;
    std::optional<Field> field = make();
    Holder* holder = field ? holder_for(named) : nullptr;
    if (holder == nullptr) continue;
    if (rule.role == Rule::Role::kModuleLanes) {
      if (first) holder->lanes.clear();
      holder->lanes.push_back(static_cast<uint32_t>(field->whole().value_or(0)));
    } else if (named.index <= MetricKey::kMostIndex + rule.first_index) {
      holder->leaves[{it->second, named.index}] = {std::move(*field), stream_};
    }
    if (rule.metric == Metric::RX_BYTES || rule.metric == Metric::TX_BYTES)
      holder->counted_at = now_;
  }
}

GnmiTree::Holder* GnmiTree::holder_for(const NamePattern::Captures& named) {
  Holders& ports = profile_->subscriptions[stream_].by_alias ? aliased_ : ports_;
  Holders& holders = named.port.empty() ? modules_ : ports;
  const std::string_view name = named.port.empty() ? named.module : named.port;
  if (const auto found = holders.find(name); found != holders.end()) return &found->second;
  return holders.size() < kMostHolders ? &holders[std::string(name)] : nullptr;
}

void GnmiTree::remove(std::span<const std::string_view> path) {
  for (size_t rule = 0; rule < profile_->rules.size(); ++rule) {
    NamePattern::Captures named;
    if (!matches_start(profile_->rules[rule], path, named)) continue;
    const std::string_view name = named.port.empty() ? named.module : named.port;
    for (Holders* holders : {&ports_, &aliased_, &modules_}) {
      for (auto& [own_name, holder] : *holders) {
        if (!name.empty() && name != own_name) continue;
        erase_leaves(holder.leaves, [&](const auto& it) {
          return it.first.first == rule && (!named.index || it.first.second == named.index);
        });
      }
    }
  }
}

void GnmiTree::forget(size_t stream) {
  for (Holders* holders : {&ports_, &aliased_, &modules_}) {
    for (auto& [name, holder] : *holders) {
      erase_leaves(holder.leaves, [&](const auto& it) { return it.second.stream == stream; });
    }
  }
}

// The ports of a breakout share a module, and each has some of its lanes.
void GnmiTree::add_module(const Holder& of_port, PortReading& port) {
  for (const auto& [key, leaf] : of_port.leaves) {
    if (profile_->rules[key.first].role != Rule::Role::kModule) continue;
    const auto module = modules_.find(leaf.field.text());
    if (module == modules_.end()) continue;
    for (const auto& [own_key, own] : module->second.leaves) {
      const auto& [rule, lane] = own_key;
      if (!lane || of_port.lanes.empty() ||
          std::count(of_port.lanes.begin(), of_port.lanes.end(), *lane) > 0) {
        sorter_.add(rule, lane, own.field, port);
      }
    }
  }
}

void GnmiTree::add_leaves(const Holder& holder, Moment now, Duration unchanged_after,
                          PortReading& port) {
  for (const auto& [key, leaf] : holder.leaves)
    sorter_.add(key.first, key.second, leaf.field, port);
  add_module(holder, port);
  if (holder.counted_at && now - *holder.counted_at < unchanged_after) {
    port.age = std::chrono::floor<Duration>(now - *holder.counted_at);
  }
}

std::string GnmiTree::alias_of(std::string_view port) const {
  const auto holder = ports_.find(port);
  if (holder == ports_.end()) return std::string(port);
  for (const auto& [key, leaf] : holder->second.leaves) {
    if (profile_->rules[key.first].role == Rule::Role::kAlias) return leaf.field.text();
  }
  return std::string(port);
}

Reading GnmiTree::snapshot(Moment now, Duration unchanged_after) {
  std::vector<PortReading> ports;
  for (Holders* holders : {&ports_, &aliased_, &modules_}) {
    std::erase_if(*holders, [](const auto& it) { return it.second.leaves.empty(); });
  }
  // One port's alias may be another's name, so the two kinds are kept apart until here.
  std::set<std::string_view> claimed;
  for (const auto& [name, holder] : ports_) {
    PortReading& port = ports.emplace_back(PortReading{.port = name});
    add_leaves(holder, now, unchanged_after, port);
    const auto rest = aliased_.find(alias_of(name));
    if (rest != aliased_.end() && claimed.insert(rest->first).second) {
      add_leaves(rest->second, now, unchanged_after, port);
    }
  }
  for (const auto& [name, holder] : aliased_) {
    if (claimed.contains(name) || ports_.contains(name)) continue;
    add_leaves(holder, now, unchanged_after, ports.emplace_back(PortReading{.port = name}));
  }
  return sorter_.finish(std::move(ports));
}

}  // namespace fabricscope::agent
