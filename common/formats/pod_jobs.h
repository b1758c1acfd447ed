#pragma once

#include <array>
#include <string>
#include <string_view>

// Which job a Kubernetes pod belongs to, for all that list pods with kubectl.
namespace fabricscope {

// The widest first: a JobSet's pods, and an MPIJob's launcher, are also those of a batch Job.
inline constexpr std::array kUsualJobLabels = {"jobset.sigs.k8s.io/jobset-name",
                                               "training.kubeflow.org/job-name",
                                               "volcano.sh/job-name",
                                               "ray.io/cluster",
                                               "leaderworkerset.sigs.k8s.io/name",
                                               "scheduling.x-k8s.io/pod-group",
                                               "kueue.x-k8s.io/pod-group-name"};

// In kubectl's JSONPath.
inline constexpr const char* kOwnerKindPath =
    ".metadata.ownerReferences[?(@.controller==true)].kind";
inline constexpr const char* kOwnerNamePath =
    ".metadata.ownerReferences[?(@.controller==true)].name";

inline std::string label_path(std::string_view label) {
  std::string path = ".metadata.labels.";
  for (const char letter : label) path += letter == '.' ? "\\." : std::string(1, letter);
  return path;
}

// `label_values` are in the order of the labels. Empty for a pod of no job, such as a DaemonSet's.
template <class Values>
std::string_view job_name_of_pod(const Values& label_values, std::string_view owner_kind,
                                 std::string_view owner_name) {
  for (const auto& value : label_values) {
    if (!value.empty()) return value;
  }
  return owner_kind.ends_with("Job") ? owner_name : "";
}

}  // namespace fabricscope
