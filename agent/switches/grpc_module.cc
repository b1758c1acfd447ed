#include <absl/synchronization/mutex.h>
#include <grpc/support/log.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include <list>
#include <memory>
#include <thread>

#include "agent/switches/grpc_streams.h"

namespace fabricscope::agent {
namespace {

// SONiC sends a whole table as one message.
constexpr int kLargestMessageBytes = 64 << 20;

// Some switches send thousands of small messages a round. Waking for each costs more than reading
// it, so they are left to gather for this long.
constexpr std::chrono::milliseconds kGatherTime(50);

std::shared_ptr<grpc::Channel> channel_to(const GrpcTarget& target) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kLargestMessageBytes);
  // Credentials go to the switch, whatever proxy the environment names.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  // A new connection must not inherit an old one's wait.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  if (!target.server_name.empty()) arguments.SetSslTargetNameOverride(target.server_name);
  return grpc::CreateCustomChannel(
      "dns:///" + target.address,
      target.tls ? grpc::SslCredentials({target.authorities, target.key, target.certificate})
                 : grpc::InsecureChannelCredentials(),
      arguments);
}

class QueuedStreams : public GrpcStreams {
 public:
  explicit QueuedStreams(const GrpcTarget& target)
      : metadata_(target.metadata), stub_(channel_to(target)) {}

  ~QueuedStreams() override {
    for (Call& call : calls_) call.context.TryCancel();
    queue_.Shutdown();
    void* tag = nullptr;
    bool ok = false;
    while (queue_.Next(&tag, &ok)) {
    }
  }

  void open(size_t stream, const std::string& method, const std::string& request) override {
    Call& call = calls_.emplace_back();
    call.stream = stream;
    const grpc::Slice slice(request);
    call.buffer = grpc::ByteBuffer(&slice, 1);
    for (const auto& [key, value] : metadata_) call.context.AddMetadata(key, value);
    call.io = stub_.PrepareCall(&call.context, method, &queue_);
    call.io->StartCall(&call);
  }

  void cancel(size_t stream) override {
    for (Call& call : calls_) {
      if (call.stream == stream) call.context.TryCancel();
    }
  }

  std::optional<Event> next(std::chrono::milliseconds wait) override {
    // Connecting takes several turns, none of which should be held up.
    if (!flowing_) return poll(wait);
    for (;; wait -= kGatherTime) {
      if (auto event = poll({}); event || wait.count() <= 0) return event;
      std::this_thread::sleep_for(std::min(wait, kGatherTime));
    }
  }

  Reply ask(const std::string& method, const std::string& request,
            std::chrono::milliseconds limit) override {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + limit);
    for (const auto& [key, value] : metadata_) context.AddMetadata(key, value);
    const grpc::Slice slice(request);
    grpc::CompletionQueue queue;
    const auto call = stub_.PrepareUnaryCall(&context, method, grpc::ByteBuffer(&slice, 1), &queue);
    call->StartCall();
    grpc::ByteBuffer reply;
    grpc::Status status;
    call->Finish(&reply, &status, &context);
    void* tag = nullptr;
    bool ok = false;
    queue.Next(&tag, &ok);
    grpc::Slice whole;
    if (status.ok()) status = reply.DumpToSingleSlice(&whole);
    if (!status.ok()) return {status.error_code(), status.error_message()};
    return {0, {reinterpret_cast<const char*>(whole.begin()), whole.size()}};
  }

 private:
  // It has one operation in flight. The request's side stays open, since some targets take its
  // closing for the end of the subscription.
  struct Call {
    enum class Doing : uint8_t { kStarting, kWriting, kReading, kFinishing };

    size_t stream = 0;
    Doing doing = Doing::kStarting;
    grpc::ClientContext context;
    std::unique_ptr<grpc::GenericClientAsyncReaderWriter> io;
    grpc::ByteBuffer buffer;
    grpc::Status status;
  };

  std::optional<Event> poll(std::chrono::milliseconds wait) {
    const gpr_timespec deadline =
        wait.count() <= 0 ? gpr_inf_past(GPR_CLOCK_MONOTONIC)
                          : gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                                         gpr_time_from_millis(wait.count(), GPR_TIMESPAN));
    void* tag = nullptr;
    bool ok = false;
    while (queue_.AsyncNext(&tag, &ok, deadline) == grpc::CompletionQueue::GOT_EVENT) {
      if (auto event = advance(*static_cast<Call*>(tag), ok)) {
        flowing_ = true;
        return event;
      }
    }
    return std::nullopt;
  }

  std::optional<Event> advance(Call& call, bool ok) {
    using Doing = Call::Doing;
    std::optional<Event> event;
    if (call.doing == Doing::kFinishing) {
      event = {call.stream, call.status.error_code(), call.status.error_message()};
      calls_.remove_if([&](const Call& it) { return &it == &call; });
    } else if (!ok) {
      call.doing = Doing::kFinishing;
      call.io->Finish(&call.status, &call);
    } else if (call.doing == Doing::kStarting) {
      call.doing = Doing::kWriting;
      call.io->Write(call.buffer, &call);
    } else {
      if (grpc::Slice whole;
          call.doing == Doing::kReading && call.buffer.DumpToSingleSlice(&whole).ok()) {
        event = {call.stream,
                 std::nullopt,
                 {reinterpret_cast<const char*>(whole.begin()), whole.size()}};
      }
      call.doing = Doing::kReading;
      call.io->Read(&call.buffer, &call);
    }
    return event;
  }

  std::vector<std::pair<std::string, std::string>> metadata_;
  grpc::GenericStub stub_;
  grpc::CompletionQueue queue_;
  std::list<Call> calls_;
  bool flowing_ = false;
};

}  // namespace

GrpcStreams* fabricscope_connect_grpc(const GrpcTarget& target) {
  // Its own log, when turned up by the environment, would print the password.
  gpr_set_log_function([](gpr_log_func_args* /*line*/) {});
  // Debian builds Abseil with this debugging aid on.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  return new QueuedStreams(target);
}

}  // namespace fabricscope::agent
