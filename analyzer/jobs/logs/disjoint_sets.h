#pragma once

#include <algorithm>
#include <map>
#include <vector>

namespace fabricscope::jobs {

// Groups items, numbered from 0 as they are added, that share a mark directly or through others.
template <class Mark>
class DisjointSets {
 public:
  template <class Marks>
  void add(const Marks& marks) {
    const size_t item = parent_.size();
    parent_.push_back(item);
    for (const auto& mark : marks) {
      const size_t a = root(first_with_.try_emplace(mark, item).first->second);
      const size_t b = root(item);
      parent_[std::max(a, b)] = std::min(a, b);
      joins_ += a != b ? 1 : 0;
    }
  }

  // The first item of its group.
  size_t root(size_t item) {
    while (parent_[item] != item) item = parent_[item] = parent_[parent_[item]];
    return item;
  }

  size_t groups() const { return parent_.size() - joins_; }
  bool has(const Mark& mark) const { return first_with_.contains(mark); }

 private:
  std::vector<size_t> parent_;
  std::map<Mark, size_t> first_with_;
  size_t joins_ = 0;
};

}  // namespace fabricscope::jobs
