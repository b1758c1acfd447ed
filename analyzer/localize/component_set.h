#pragma once

#include <boost/unordered/unordered_flat_set.hpp>

#include "analyzer/localize/component.h"

namespace fabricscope::analyzer {

// Components, kept so that asking about an exact path costs no more for many links than for one.
class ComponentSet {
 public:
  void add(const Component& component) {
    (component.is_device() ? devices_ : of_links_).push_back(component);
    if (component.is_device()) return;
    links_.insert(LinkId{component.id});
    if (component.kind != Component::Kind::kLink) links_.insert(opposite(LinkId{component.id}));
  }

  // The most of the path's ways that pass through any one of them.
  double greatest_share(const Routes& routes, const Path& path) const {
    double share = 0;
    path.each_link([&](LinkId link) { share = links_.contains(link) ? 1 : share; });
    for (const Component& it : devices_) share = std::max(share, it.share(routes, path));
    if (share == 1 || path.exact()) return share;
    for (const Component& it : of_links_) share = std::max(share, it.share(routes, path));
    return share;
  }

 private:
  std::vector<Component> devices_;
  std::vector<Component> of_links_;
  boost::unordered_flat_set<LinkId> links_;
};

}  // namespace fabricscope::analyzer
