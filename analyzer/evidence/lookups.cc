#include "analyzer/evidence/lookups.h"

#include "common/fabric/flow.h"

namespace fabricscope::analyzer {

wire::PathQuestion Header::question(bool of_a_job) const {
  wire::PathQuestion question;
  question.set_src(number(src));
  question.set_dst(number(dst));
  question.set_source_port(port);
  question.set_of_a_job(of_a_job);
  return question;
}

void Lookups::add(Time at, const Routes& routes, const wire::LookupRecord& record) {
  const wire::PathQuestion& question = record.question();
  const Header header{PortId{question.src()}, PortId{question.dst()},
                      static_cast<uint16_t>(question.source_port())};
  if (!routes.check_nic_pair(header.src, header.dst)) return;
  std::vector<TraceHop> hops;
  read_hops(record.path(), routes.topology(), hops);
  arriving_.push_back(
      {header, routes.path(header.src, header.dst, hops, record.path().vague_hops()), at});
  if (question.of_a_job()) of_jobs_.insert_or_assign(header, arriving_.back());
}

void Lookups::on_tick(Time now) {
  now_ = now;
  fresh_ = std::exchange(arriving_, {});
  if (now - swept_at_ < kKeptFor) return;
  swept_at_ = now;
  std::erase_if(of_jobs_, [&](const auto& it) { return now - it.second.at > kKeptFor; });
}

const LookedUp* Lookups::of_a_job(const Header& header) const {
  const auto found = of_jobs_.find(header);
  return found == of_jobs_.end() || now_ - found->second.at > kKeptFor ? nullptr : &found->second;
}

}  // namespace fabricscope::analyzer
