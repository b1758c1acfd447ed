#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>
#include <vector>

#include "analyzer/jobs/stragglers/collective_series.h"

namespace fabricscope::testing {

// A tensor- and data-parallel job whose step takes about a second. Each host is one tensor-parallel
// group (0, 1...); each GPU of it is in a data-parallel group (hosts, hosts + 1...) across hosts.
class ModelJob {
 public:
  struct Shape {
    uint32_t hosts = 8;
    uint32_t gpus = 4;
    uint32_t layers = 2;         // each ends in a tensor-parallel all-reduce
    double gpu_spread = 0.01;    // of the GPUs' lasting speeds
    double jitter = 0.02;        // of each layer's computation
    double work_spread = 0.005;  // of a replica's work, from step to step
    double pauses = 0;           // for each rank and step, of 0.1 to 0.4 s
    double loss = 0;             // of records
  };
  using Report = std::function<void(const jobs::CompletedOperation&, Time end)>;

  ModelJob(const Shape& shape, uint64_t seed)
      : pace(size_t{shape.hosts} * shape.gpus),
        stretch(shape.hosts + shape.gpus, 1),
        shape_(shape),
        random_(seed),
        ready_s_(pace.size()) {
    for (double& it : pace) it = 1 + shape.gpu_spread * normal_(random_);
  }

  void step(const Report& report) {
    for (uint32_t host = 0; host < shape_.hosts; ++host) {
      const double work_s =
          kComputeS / shape_.layers * std::exp(shape_.work_spread * normal_(random_));
      for (uint32_t layer = 0; layer < shape_.layers; ++layer) {
        for (uint32_t rank = host * shape_.gpus; rank < (host + 1) * shape_.gpus; ++rank) {
          ready_s_[rank] += work_s * pace[rank] * (1 + shape_.jitter * normal_(random_));
          if (uniform_(random_) < shape_.pauses / shape_.layers)
            ready_s_[rank] += 0.1 + 0.3 * uniform_(random_);
        }
        meet({.group = host,
              .group_size = shape_.gpus,
              .group_hosts = 1,
              .sequence = steps_ * shape_.layers + layer},
             host * shape_.gpus, 1, 0.08 / shape_.layers, report);
      }
    }
    for (uint32_t gpu = 0; gpu < shape_.gpus; ++gpu)
      meet({.group = shape_.hosts + gpu,
            .group_size = shape_.hosts,
            .group_hosts = shape_.hosts,
            .sequence = steps_},
           gpu, shape_.gpus, 0.1, report);
    ++steps_;
  }

  double elapsed_s() const { return *std::max_element(ready_s_.begin(), ready_s_.end()); }

  std::vector<double> pace;     // of each rank's computation: 2 takes twice as long
  std::vector<double> stretch;  // likewise, of each group's transfers

 private:
  static constexpr double kComputeS = 0.78;

  void meet(jobs::CompletedOperation operation, uint32_t first, uint32_t stride, double transfer_s,
            const Report& report) {
    const uint32_t stop = first + operation.group_size * stride;
    double end_s = 0;
    for (uint32_t rank = first; rank < stop; rank += stride)
      end_s = std::max(end_s, ready_s_[rank]);
    end_s += transfer_s * stretch[operation.group] * (1 + 0.05 * std::abs(normal_(random_)));
    operation.bytes = 1 << 28;
    for (uint32_t rank = first; rank < stop; rank += stride) {
      // Members do not end quite together.
      const double own_end_s = end_s + 0.02 * transfer_s * uniform_(random_);
      operation.process = rank;
      operation.host = rank / shape_.gpus + 1;
      operation.duration = from_seconds(own_end_s - ready_s_[rank]);
      ready_s_[rank] = own_end_s;
      if (uniform_(random_) >= shape_.loss) report(operation, Time(from_seconds(own_end_s)));
    }
  }

  Shape shape_;
  std::mt19937_64 random_;
  std::normal_distribution<double> normal_;
  std::uniform_real_distribution<double> uniform_;
  std::vector<double> ready_s_;
  uint64_t steps_ = 0;
};

}  // namespace fabricscope::testing
