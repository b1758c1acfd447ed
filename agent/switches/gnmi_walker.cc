#include "agent/switches/gnmi_walker.h"

#include <cmath>
#include <map>

#include <simdjson.h>

namespace fabricscope::agent {
namespace {

constexpr size_t kDeepestJson = 32;
// A parser holds several times the largest text that it has seen, and each switch has one.
constexpr size_t kLargestKeptParserBytes = 32 << 10;

// "in-octets" from "openconfig-interfaces:in-octets". SONiC's "Ethernet0:3" and "Ethernet0:fc00::1"
// are left whole, as no YANG name begins with a digit or has a colon.
std::string_view without_module(std::string_view name) {
  const std::string_view rest = name.substr(name.find(':') + 1);
  return rest.empty() || rest.find(':') != std::string_view::npos ||
                 (rest[0] >= '0' && rest[0] <= '9')
             ? name
             : rest;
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

class GnmiWalker::Steps {
 public:
  Steps(std::vector<std::string> key_names, Sink& sink)
      : key_names_(std::move(key_names)), sink_(sink) {}

  void walk(const gnmi::Notification& notification) {
    path_.clear();
    append_path(notification.prefix(), path_);
    const size_t prefix = path_.size();
    for (const gnmi::Path& removed : notification.removed()) {
      append_path(removed, path_);
      sink_.remove(path_);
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
        sink_.complain("it sent a value that is not JSON");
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
    for (const std::string& name : key_names_) {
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

  void take_leaf(const Make& make, bool first) {
    if (!path_.empty()) sink_.take_leaf(path_, make, first);
  }

  std::vector<std::string> key_names_;
  Sink& sink_;
  simdjson::dom::parser parser_;
  std::vector<std::string_view> path_;
};

GnmiWalker::GnmiWalker(std::vector<std::string> key_names, Sink& sink)
    : steps_(std::make_unique<Steps>(std::move(key_names), sink)) {}

GnmiWalker::~GnmiWalker() = default;

void GnmiWalker::walk(const gnmi::Notification& notification) { steps_->walk(notification); }

}  // namespace fabricscope::agent
