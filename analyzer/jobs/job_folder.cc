#include "analyzer/jobs/job_folder.h"

#define ZLIB_CONST
#include <fcntl.h>
#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "common/base/files.h"
#include "common/base/text.h"
#include "common/import/document.h"

namespace fabricscope::jobs {
namespace {

namespace fs = std::filesystem;

class Lister {
 public:
  explicit Lister(const FolderLimits& limits) : limits_(limits) {}

  Result<> add_argument(const std::string& path) {
    struct stat about {};
    if (::stat(path.c_str(), &about) != 0 || ::access(path.c_str(), R_OK) != 0)
      return fail("cannot read {}: {}", path, errno_text());
    if (!is_new(about)) return {};
    // A pipe is welcome if it is named, as in `<(kubectl logs ...)`.
    if (!S_ISDIR(about.st_mode)) {
      listing_.files.push_back(path);
      return {};
    }
    const auto first = std::ssize(listing_.files);
    for (folders_.emplace_back(path, 0); !folders_.empty();) {
      const auto [folder, depth] = folders_.back();
      folders_.pop_back();
      add_folder(folder, depth);
      if (entries_ > limits_.files)
        return fail("{} holds over {}; name the job's own folder", path,
                    count_of(limits_.files, "file"));
    }
    std::sort(listing_.files.begin() + first, listing_.files.end(),
              [](const std::string& a, const std::string& b) {
                return ::strverscmp(a.c_str(), b.c_str()) < 0;
              });
    return {};
  }

  Listing take() { return std::move(listing_); }

 private:
  bool is_new(const struct stat& about) { return seen_.emplace(about.st_dev, about.st_ino).second; }

  void add_folder(const fs::path& folder, int depth) {
    std::error_code error;
    for (fs::directory_iterator entry(folder, error);
         !error && entry != fs::directory_iterator() && ++entries_ <= limits_.files;
         entry.increment(error)) {
      if (const char* reason = add_entry(*entry, depth))
        listing_.skipped.emplace_back(entry->path(), reason);
    }
    if (error) listing_.skipped.emplace_back(folder, error.message());
  }

  // Returns why it is left out, or null.
  const char* add_entry(const fs::directory_entry& entry, int depth) {
    struct stat about {};
    std::error_code error;
    if (::stat(entry.path().c_str(), &about) != 0) return "it leads nowhere";
    if (S_ISDIR(about.st_mode)) {
      if (entry.is_symlink(error)) return "it is a link to a folder";
      if (depth == limits_.depth) return "it is too many folders down";
      if (is_new(about)) folders_.emplace_back(entry.path(), depth + 1);
    } else if (!S_ISREG(about.st_mode)) {
      return "it is not a regular file";
    } else if (is_new(about)) {
      listing_.files.push_back(entry.path());
    }
    return nullptr;
  }

  const FolderLimits& limits_;
  Listing listing_;
  std::vector<std::pair<fs::path, int>> folders_;
  std::set<std::pair<dev_t, ino_t>> seen_;
  size_t entries_ = 0;
};

Error too_large(size_t bytes) { return {fmt::format("it is larger than {} MiB", bytes >> 20)}; }

Result<> read_whole(const std::string& path, size_t most, std::string& bytes) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat about {};
  if (!file || ::fstat(file.get(), &about) != 0) return fail("{}", errno_text());
  // A checkpoint is likely to be in the same folder.
  if (static_cast<size_t>(about.st_size) > most) return fail(too_large(most));
  bytes.clear();
  bytes.reserve(static_cast<size_t>(about.st_size) + JobFile::kPadding);
  std::array<char, 1 << 16> block;
  while (bytes.size() <= most) {
    const ssize_t count = ::read(file.get(), block.data(), block.size());
    if (count == 0) return {};
    if (count < 0 && errno != EINTR) return fail("{}", errno_text());
    if (count > 0) bytes.append(block.data(), static_cast<size_t>(count));
  }
  return fail(too_large(most));
}

// Returns whether it was whole. Several members in a row are one file, as for `zcat`.
Result<bool> gunzip(std::string_view packed, const FolderLimits& limits, std::string& bytes) {
  constexpr int kGzipWindow = 16 + MAX_WBITS;
  constexpr size_t kAlwaysAllowed = 16 << 20;
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(packed.data()),
                  .avail_in = static_cast<uInt>(packed.size())};
  if (inflateInit2(&stream, kGzipWindow) != Z_OK)
    return fail("there is no memory to decompress it");
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ender(&stream, inflateEnd);
  std::array<char, 1 << 16> block;
  bytes.clear();
  for (;;) {
    stream.next_out = reinterpret_cast<Bytef*>(block.data());
    stream.avail_out = block.size();
    const int status = inflate(&stream, Z_NO_FLUSH);
    bytes.append(block.data(), block.size() - stream.avail_out);
    if (bytes.size() > limits.bytes)
      return fail("{} when decompressed", too_large(limits.bytes).message);
    if (bytes.size() > kAlwaysAllowed + limits.expansion * (packed.size() - stream.avail_in))
      return fail("it expands to over {} times its size", limits.expansion);
    if (status == Z_STREAM_END && (stream.avail_in == 0 || *stream.next_in == 0)) return true;
    if (status == Z_STREAM_END ? inflateReset(&stream) != Z_OK : status != Z_OK) return false;
  }
}

const char* packed_with(std::string_view bytes) {
  using namespace std::string_view_literals;
  for (const auto& [magic, name] : {std::pair("\x28\xb5\x2f\xfd"sv, "zstd"),
                                    {"\xfd\x37zXZ"sv, "xz"},
                                    {"BZh91AY"sv, "bzip2"},
                                    {"PK\x03\x04"sv, "zip"},
                                    {"\x1f\x8b"sv, "gzip, twice"}}) {
    if (bytes.starts_with(magic)) return name;
  }
  constexpr size_t kTarMagicAt = 257;
  return bytes.size() > kTarMagicAt && bytes.substr(kTarMagicAt).starts_with("ustar") ? "tar"
                                                                                      : nullptr;
}

}  // namespace

Result<Listing> list_job_files(const std::vector<std::string>& paths, const FolderLimits& limits) {
  Lister lister(limits);
  for (const std::string& path : paths) FABRICSCOPE_TRY(lister.add_argument(path));
  return lister.take();
}

Result<JobFile> JobFileReader::read(const std::string& path) {
  JobFile file{path};
  FABRICSCOPE_TRY(read_whole(path, limits_.bytes, buffer_));
  if (buffer_.starts_with("\x1f\x8b")) {
    const std::string packed = std::exchange(buffer_, {});
    const auto whole = gunzip(packed, limits_, buffer_);
    FABRICSCOPE_TRY(whole);
    file.cut_short = !*whole;
    if (file.cut_short && buffer_.empty()) return fail("its gzip stream is damaged");
  }
  if (const char* packer = packed_with(buffer_))
    return fail("it is packed with {}; unpack it first", packer);
  if (buffer_.starts_with("\xff\xfe") || buffer_.starts_with("\xfe\xff")) {
    auto document = import::decode_document("UTF-16", std::exchange(buffer_, {}));
    FABRICSCOPE_TRY(document);
    buffer_ = std::move(document->text);
  }
  const size_t size = buffer_.size();
  buffer_.append(JobFile::kPadding, '\0');
  file.content = std::string_view(buffer_).substr(0, size);
  if (file.content.starts_with("\xef\xbb\xbf")) file.content.remove_prefix(3);
  return file;
}

}  // namespace fabricscope::jobs
