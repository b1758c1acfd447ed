#include "agent/switches/gnmi_tree.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <simdjson.h>

namespace fabricscope::agent {
namespace {

constexpr size_t kDeepestJson = 32;
// A parser holds several times the largest text that it has seen, and each switch has one.
constexpr size_t kLargestKeptParserBytes = 32 << 10;
// A switch that makes names up must not use up the memory.
constexpr size_t kMostHolders = 4096;

template <class Leaves, class Goes>
void erase_leaves(Leaves& leaves, Goes goes) {
  leaves.erase(std::remove_if(leaves.begin(), leaves.end(), goes), leaves.end());
}

// "in-octets" from "openconfig-interfaces:in-octets". SONiC's "Ethernet0:3" is left whole, as no
// YANG name begins with a digit.
std::string_view without_module(std::string_view name) {
  const std::string_view rest = name.substr(name.find(':') + 1);
  return rest.empty() || (rest[0] >= '0' && rest[0] <= '9') ? name : rest;
}

void append_path(const gnmi::Path& from, std::vector<std::string_view>& path) {
  for (const gnmi::PathElem& element : from.elem()) {
    path.push_back(without_module(element.name()));
    if (element.key_size() == 1) {
      path.emplace_back(element.key().begin()->second);
      continue;
    }
    std::map<std::string_view, std::string_view> keys(element.key().begin(), element.key().end());
    for (const auto& [name, value] : keys) path.push_back(value);
  }
}

bool matches_start(const Rule& rule, std::span<const std::string_view> path,
                   NamePattern::Captures& captures) {
  if (path.size() > rule.path.size()) return false;
  for (size_t at = path.size(); at-- > 0;) {
    if (!rule.path[at].match(path[at], captures)) return false;
  }
  return true;
}

std::optional<Field> scalar_of(const gnmi::TypedValue& value) {
  switch (value.value_case()) {
    case gnmi::TypedValue::kStringVal:
      return Field{value.string_val()};
    case gnmi::TypedValue::kUintVal:
      return Field{value.uint_val()};
    case gnmi::TypedValue::kIntVal:
      return value.int_val() < 0 ? Field{static_cast<double>(value.int_val())}
                                 : Field{static_cast<uint64_t>(value.int_val())};
    case gnmi::TypedValue::kBoolVal:
      return Field{value.bool_val() ? "true" : "false"};
    case gnmi::TypedValue::kFloatVal:
      return Field{double{value.float_val()}};
    case gnmi::TypedValue::kDoubleVal:
      return Field{value.double_val()};
    case gnmi::TypedValue::kDecimalVal:
      return Field{static_cast<double>(value.decimal_val().digits()) /
                   std::pow(10, value.decimal_val().precision())};
    default:
      return std::nullopt;
  }
}

std::optional<Field> scalar_of(simdjson::dom::element value) {
  if (uint64_t whole = 0; value.get(whole) == simdjson::SUCCESS) return Field{whole};
  if (double real = 0; value.get(real) == simdjson::SUCCESS) return Field{real};
  if (std::string_view text; value.get(text) == simdjson::SUCCESS) return Field{std::string(text)};
  if (bool truth = false; value.get(truth) == simdjson::SUCCESS)
    return Field{truth ? "true" : "false"};
  return std::nullopt;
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

// Takes one update apart into its leaves.
class GnmiTree::Walker {
 public:
  explicit Walker(GnmiTree& tree) : tree_(tree) {}

  void apply(Moment now, size_t stream, const gnmi::Notification& notification) {
    now_ = now;
    stream_ = stream;
    path_.clear();
    append_path(notification.prefix(), path_);
    const size_t prefix = path_.size();
    for (const gnmi::Path& removed : notification.removed()) {
      append_path(removed, path_);
      tree_.remove(path_);
      path_.resize(prefix);
    }
    for (const gnmi::Update& update : notification.update()) {
      append_path(update.path(), path_);
      take_value(update.val());
      path_.resize(prefix);
    }
  }

 private:
  void take_value(const gnmi::TypedValue& value) {
    if (value.has_json_val() || value.has_json_ietf_val()) {
      simdjson::dom::element root;
      const std::string& text = value.has_json_val() ? value.json_val() : value.json_ietf_val();
      if (parser_.parse(text).get(root) == simdjson::SUCCESS) {
        take_json(root);
      } else {
        tree_.complain("it sent a value that is not JSON");
      }
      if (text.size() > kLargestKeptParserBytes) parser_ = simdjson::dom::parser();
      return;
    }
    take_leaf([&] { return scalar_of(value); }, true);
    bool first = true;
    for (const gnmi::TypedValue& it : value.leaflist_val().element()) {
      take_leaf([&] { return scalar_of(it); }, std::exchange(first, false));
    }
  }

  // The entry of a list is known by its key, which is one of its members.
  std::optional<std::string> key_of(simdjson::dom::object entry) const {
    for (const std::string& name : tree_.profile_->key_names) {
      for (const auto member : entry) {
        if (without_module(member.key) != name) continue;
        if (const auto key = scalar_of(member.value)) return key->text();
      }
    }
    return std::nullopt;
  }

  // NOLINTNEXTLINE(misc-no-recursion): kDeepestJson bounds it.
  void take_json(simdjson::dom::element value, bool first = true) {
    if (path_.size() > kDeepestJson) return;
    if (simdjson::dom::object members; value.get(members) == simdjson::SUCCESS) {
      for (const auto member : members) {
        path_.push_back(without_module(member.key));
        take_json(member.value);
        path_.pop_back();
      }
      return;
    }
    simdjson::dom::array items;
    if (value.get(items) != simdjson::SUCCESS)
      return take_leaf([&] { return scalar_of(value); }, first);
    for (const simdjson::dom::element item : items) {
      simdjson::dom::object entry;
      if (item.get(entry) != simdjson::SUCCESS) {
        if (!item.is_array()) take_json(item, std::exchange(first, false));
      } else if (const auto key = key_of(entry)) {
        path_.emplace_back(*key);
        take_json(item);
        path_.pop_back();
      }
    }
  }

  // Most leaves match no rule, so a value is made only for those that do. The values of a leaf-list
  // come one by one.
  template <class Make>
  void take_leaf(Make make, bool first) {
    if (path_.empty()) return;
    NamePattern::write_stem(path_.back(), stem_);
    for (auto [it, end] = tree_.rules_by_stem_.equal_range(stem_); it != end; ++it) {
      const Rule& rule = tree_.profile_->rules[it->second];
      NamePattern::Captures named;
      if (rule.path.size() != path_.size() || !matches_start(rule, path_, named)) continue;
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

  Holder* holder_for(const NamePattern::Captures& named) {
    Holders& ports =
        tree_.profile_->subscriptions[stream_].by_alias ? tree_.aliased_ : tree_.ports_;
    Holders& holders = named.port.empty() ? tree_.modules_ : ports;
    const std::string_view name = named.port.empty() ? named.module : named.port;
    if (const auto found = holders.find(name); found != holders.end()) return &found->second;
    return holders.size() < kMostHolders ? &holders[std::string(name)] : nullptr;
  }

  GnmiTree& tree_;
  simdjson::dom::parser parser_;
  std::vector<std::string_view> path_;
  std::string stem_;
  Moment now_;
  size_t stream_ = 0;
};

GnmiTree::GnmiTree(std::shared_ptr<const Profile> profile)
    : profile_(std::move(profile)), sorter_(*profile_), walker_(std::make_unique<Walker>(*this)) {
  for (size_t rule = 0; rule < profile_->rules.size(); ++rule) {
    rules_by_stem_.emplace(profile_->rules[rule].path.back().stem(), rule);
  }
}

GnmiTree::~GnmiTree() = default;

void GnmiTree::apply(Moment now, size_t stream, const gnmi::Notification& notification) {
  walker_->apply(now, stream, notification);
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
    const auto alias = std::find_if(
        holder.leaves.begin(), holder.leaves.end(),
        [&](const auto& it) { return profile_->rules[it.first.first].role == Rule::Role::kAlias; });
    const auto rest =
        aliased_.find(alias == holder.leaves.end() ? name : alias->second.field.text());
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
