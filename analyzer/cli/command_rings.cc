#include <deque>

#include <fmt/format.h>

#include "analyzer/cli/commands.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/render_rings.h"
#include "analyzer/cli/topology_source.h"
#include "analyzer/rings/ring_plan.h"
#include "analyzer/topology/shape.h"
#include "common/base/text.h"
#include "common/daemon/settings.h"
#include "common/formats/host_list.h"
#include "common/http/message.h"
#include "common/import/document.h"

namespace fabricscope::cli {
namespace {

class RingInput {
 public:
  Result<> read(const Arguments& arguments) {
    const auto names = expand_host_list(fmt::format("{}", fmt::join(arguments.hosts, " ")));
    FABRICSCOPE_TRY(names);
    if (names->size() < 2) return fail("a ring over the network takes two hosts or more");
    for (const std::string& name : *names) {
      positions_[name] = hosts_.size();
      hosts_.push_back({printable(name)});
    }
    const RingArguments& asked = arguments.rings;
    given_.nics = asked.nics;
    FABRICSCOPE_TRY(read_rate("--inside-rate", asked.inside_rate, given_.inside));
    FABRICSCOPE_TRY(read_rate("--nic-rate", asked.nic_rate, given_.nic));
    for (const std::string& it : asked.layouts) FABRICSCOPE_TRY(add_layout(it));
    for (rings::RingHost& host : hosts_) {
      if (host.model == nullptr) host.model = of_the_rest_;
      if (host.model == nullptr) return fail("no --layout is for {}", host.name);
    }
    return {};
  }

  Result<> find_rails_in(const Topology& topology) {
    const std::map<DeviceId, std::string> rails = analyzer::find_rails(topology);
    if (rails.empty()) {
      warnings_.emplace_back("The topology has no rails: its leaves take NICs of any name.");
      return {};
    }
    std::vector<std::string> unknown;
    for (rings::RingHost& host : hosts_) {
      const auto device = topology.host_named(host.name);
      FABRICSCOPE_TRY(device);
      const std::vector<rings::LogicalNode> whole = host.model->split(1);
      for (const rings::LogicalNode::NicShare& nic : whole.front().nics) {
        const auto port = topology.find_port(*device, nic.name);
        const auto rail = port ? rails.find(topology.owner(far_end(*port))) : rails.end();
        if (rail != rails.end()) host.rails[nic.name] = rail->second;
        if (rail == rails.end()) unknown.push_back(host.name + ":" + nic.name);
      }
    }
    if (!unknown.empty()) {
      warnings_.push_back(fmt::format(
          "The topology gives no rail for {}, so their places in their hosts stand for it.",
          list_of(unknown, 3)));
    }
    return {};
  }

  api::RingPlan plan(double across_rails) const {
    api::RingPlan plan = rings::plan_rings(hosts_, across_rails);
    for (const std::string& it : warnings_) plan.add_warnings(printable(it));
    return plan;
  }

 private:
  static Result<> read_rate(const char* flag, const std::string& text, rings::Rate& rate) {
    if (text.empty()) return {};
    const auto parsed = rings::parse_rate(text);
    if (!parsed) return fail("{}: {}", flag, parsed.error().message);
    rate = *parsed;
    return {};
  }

  Result<const rings::NodeModel*> load_model(const std::string& path) {
    const auto document = import::load_document(path);
    FABRICSCOPE_TRY(document);
    auto model = rings::read_layout(document->text).and_then([&](rings::Layout layout) {
      return rings::NodeModel::make(std::move(layout), given_);
    });
    if (!model) return fail("{}: {}", document->name, model.error().message);
    if (!model->unused_nics().empty() && warnings_.empty()) {
      warnings_.push_back(
          fmt::format("Left out for sharing no PCIe switch with a GPU: {} of {}. --nics chooses.",
                      list_of(model->unused_nics()), document->name));
    }
    return &models_.emplace_back(std::move(*model));
  }

  // "FILE", or "HOSTS=FILE".
  Result<> add_layout(const std::string& text) {
    std::error_code ignored;
    const size_t equals =
        std::filesystem::exists(text, ignored) ? std::string::npos : text.find('=');
    const auto model = load_model(text.substr(equals + 1));
    FABRICSCOPE_TRY(model);
    if (equals == std::string::npos) {
      if (std::exchange(of_the_rest_, *model) == nullptr) return {};
      return fail("two layouts are for all hosts; write HOSTS=FILE for one of them");
    }
    const auto names = expand_host_list(text.substr(0, equals));
    FABRICSCOPE_TRY(names);
    for (const std::string& name : *names) {
      const auto position = positions_.find(name);
      if (position == positions_.end())
        return fail("--layout names {}, which is not among the hosts", name);
      if (std::exchange(hosts_[position->second].model, *model) != nullptr)
        return fail("two layouts are for {}", name);
    }
    return {};
  }

  rings::GivenRates given_;
  std::deque<rings::NodeModel> models_;
  const rings::NodeModel* of_the_rest_ = nullptr;
  std::vector<rings::RingHost> hosts_;
  std::map<std::string, size_t> positions_;
  std::vector<std::string> warnings_;
};

}  // namespace

int run_plan_rings(const Arguments& arguments) {
  RingInput input;
  if (const auto read = input.read(arguments); !read)
    return complain(kExitBadInput, read.error().message);
  if (!arguments.topology.empty()) {
    Topology topology;
    if (const int status = load_topology_from(arguments, {arguments.topology}, topology);
        status != 0)
      return status;
    if (const auto found = input.find_rails_in(topology); !found)
      return complain(kExitBadInput, found.error().message);
  }
  const api::RingPlan plan = input.plan(arguments.rings.across_rails);
  return print_answer(arguments.json ? http::to_json(plan) : render_ring_plan(plan));
}

}  // namespace fabricscope::cli
