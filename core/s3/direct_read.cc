#include "core/s3/direct_read.h"

#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <map>
#include <mutex>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/interrupts.h"
#include "core/base/log.h"
#include "core/base/process_bound.h"
#include "core/base/store_limits.h"
#include "core/base/timing.h"
#include "curl/curl.h"

namespace tfsnap {

namespace {

// boto3 renews credentials at least ten minutes before they expire.
constexpr absl::Duration kAccessLife = absl::Minutes(1);
// When keys are replaced, all the reads that are under way fail together. After
// so many more in a row that only boto3 could do, it does all for a while.
constexpr int kMostFallbacks = 64;
constexpr absl::Duration kPause = absl::Minutes(5);
constexpr long kConnectSeconds = 10, kSilentSeconds = 20;  // As boto3 is told.

struct Access {
  // With no key, requests are anonymous.
  std::string url, region, key, secret, token, payer, certificates;
  absl::Time asked;
};

// All that the reads of a process share.
struct Client {
  // A forked child makes its own, since it must not use its parent's
  // connections.
  static Client& Get() {
    static std::atomic<Client*> current =
        (curl_global_init(CURL_GLOBAL_DEFAULT), new Client);
    for (Client* client = current;; client = current) {
      if (client->made_in == ForkCount()) return *client;
      current.compare_exchange_strong(client, new Client);
    }
  }

  const int made_in = ForkCount();
  std::mutex mu;
  std::map<std::string, std::shared_ptr<const Access>> buckets;
  std::vector<CURL*> idle;  // Each keeps its connection.
  int fallbacks = 0;
  absl::Time paused_until = absl::InfinitePast();
};

std::shared_ptr<const Access> AccessTo(const std::string& bucket,
                                       const AskForAccess& ask) {
  Client& client = Client::Get();
  std::unique_lock lock(client.mu);
  const absl::Time now = timing::Now();
  if (now < client.paused_until) return nullptr;
  std::shared_ptr<const Access>& known = client.buckets[bucket];
  if (known && now - known->asked < kAccessLife) return known;
  if (known) {  // The other threads go on with it, while this one asks.
    Access renewed = *known;
    renewed.asked = now;
    known = std::make_shared<Access>(renewed);
  }
  lock.unlock();
  const std::vector<std::string> lines =
      absl::StrSplit(ask("s3://" + bucket).value_or(""), '\n');
  if (lines.size() != 7) return nullptr;
  lock.lock();
  return client.buckets[bucket] = std::make_shared<Access>(
             Access{lines[0], lines[1], lines[2], lines[3], lines[4], lines[5],
                    lines[6], now});
}

std::string Escaped(absl::string_view key) {
  std::string escaped;
  for (const unsigned char c : key) {
    if (absl::ascii_isalnum(c) ||
        absl::string_view("-._~/").find(c) != absl::string_view::npos) {
      escaped += c;
    } else {
      absl::StrAppendFormat(&escaped, "%%%02X", c);
    }
  }
  return escaped;
}

// One ranged GET. A server may answer with another range, or with the whole
// object, so the reply's head says where its bytes belong.
struct Transfer {
  static size_t ReadHead(char* text, size_t, size_t count, Transfer* self) {
    const std::string line = absl::AsciiStrToLower({text, count});
    uint64_t first, last, total = UINT64_MAX;
    if (std::sscanf(line.c_str(), "http/%*s %d", &self->code) == 1) {
      self->at = self->code == 200 ? std::optional<uint64_t>(0) : std::nullopt;
      self->reaches_end = true;
    } else if (self->has_data() && std::sscanf(line.c_str(),
                                               "content-range: bytes %" SCNu64
                                               "-%" SCNu64 "/%" SCNu64,
                                               &first, &last, &total) >= 2) {
      self->at = first;
      self->reaches_end = last + 1 >= total;
    }
    return count;
  }

  // Returning 0 ends the transfer, and costs its connection.
  static size_t Receive(char* bytes, size_t, size_t count, Transfer* self) {
    if (!self->has_data()) return count;
    const uint64_t wanted = self->offset + self->got;
    if (!self->at || *self->at > wanted) return 0;
    if (*self->at == 0 && wanted > 0) {
      TFSNAP_WARN_ONCE
          << "The S3 server ignores `Range`, so each read fetches its file "
             "from the start, which is slow. Check any proxy in between.";
    }
    const size_t early = std::min<uint64_t>(wanted - *self->at, count);
    const size_t taken = std::min(count - early, self->size - self->got);
    std::copy_n(bytes + early, taken, self->out + self->got);
    self->got += taken;
    *self->at += count;
    return early + taken == count ? count : 0;
  }

  bool has_data() const { return code == 200 || code == 206; }

  // libcurl calls this at least once a second.
  static int Progress(Transfer* self, curl_off_t, curl_off_t, curl_off_t,
                      curl_off_t) {
    if (timing::Now() - self->began < absl::Milliseconds(200)) return 0;
    if (!self->ctrl_c) self->ctrl_c.emplace();
    self->status = self->ctrl_c->Check();
    return !self->status.ok();
  }

  char* out;
  uint64_t offset;
  size_t size, got = 0;
  int code = 0;
  std::optional<uint64_t> at = {};  // The place in the object of the next byte.
  bool reaches_end = false;  // Whether the object ends where the reply does.
  absl::Time began = timing::Now();
  std::optional<CtrlC> ctrl_c = {};
  absl::Status status = {};
};

// Whether it has all the bytes that the object has in the range.
bool Perform(CURL* curl, const Access& access, absl::string_view key,
             Transfer* transfer) {
  curl_easy_reset(curl);  // It keeps the connection.
  curl_slist* headers = nullptr;
  const auto add = [&](const std::string& line) {
    headers = curl_slist_append(headers, line.c_str());
  };
  add(absl::StrCat("Range: bytes=", transfer->offset, "-",
                   transfer->offset + transfer->size - 1));
  if (!access.payer.empty()) add("x-amz-request-payer: " + access.payer);
  if (!access.key.empty()) {
    add("x-amz-content-sha256: UNSIGNED-PAYLOAD");
    if (!access.token.empty()) add("x-amz-security-token: " + access.token);
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4,
                     absl::StrCat("aws:amz:", access.region, ":s3").c_str());
    curl_easy_setopt(curl, CURLOPT_USERNAME, access.key.c_str());
    curl_easy_setopt(curl, CURLOPT_PASSWORD, access.secret.c_str());
  }
  curl_easy_setopt(curl, CURLOPT_URL, (access.url + Escaped(key)).c_str());
  curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
  curl_easy_setopt(curl, CURLOPT_CAINFO, access.certificates.c_str());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kSilentSeconds);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 256L << 10);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, Transfer::ReadHead);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Transfer::Receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, Transfer::Progress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, transfer);
  const bool is_whole = curl_easy_perform(curl) == CURLE_OK;
  curl_slist_free_all(headers);
  if (transfer->code == 416) return true;  // The range starts past the end.
  return transfer->got == transfer->size ||
         (is_whole && transfer->at && transfer->reaches_end);
}

}  // namespace

absl::StatusOr<DirectRead> ReadDirectly(absl::string_view path, uint64_t offset,
                                        size_t size, char* out,
                                        const AskForAccess& ask) {
  const std::pair<std::string, absl::string_view> place =
      absl::StrSplit(absl::StripPrefix(path, "s3://"), absl::MaxSplits('/', 1));
  const auto access = AccessTo(place.first, ask);
  if (!access) return DirectRead();
  Client& client = Client::Get();
  std::unique_lock lock(client.mu);
  if (client.idle.empty()) client.idle.push_back(curl_easy_init());
  CURL* const curl = client.idle.back();
  client.idle.pop_back();
  if (!curl) return DirectRead();
  lock.unlock();

  Transfer transfer{out, offset, size};
  const bool has_all = Perform(curl, *access, place.second, &transfer);
  lock.lock();
  client.idle.push_back(curl);
  if (!transfer.status.ok()) return transfer.status;
  if (has_all) {
    client.fallbacks = 0;
    return DirectRead{transfer.got, /*was_tried=*/true};
  }
  // The keys or the region may have changed, which boto3's read will find out.
  if (transfer.code < 500) client.buckets.erase(place.first);
  return DirectRead{std::nullopt, /*was_tried=*/true};
}

void NoteFallback() {
  Client& client = Client::Get();
  std::lock_guard lock(client.mu);
  if (timing::Now() < client.paused_until ||
      ++client.fallbacks < kMostFallbacks + MostRequests())
    return;
  client.fallbacks = 0;
  client.paused_until = timing::Now() + kPause;
  Log(Severity::kWarning)
      << "tfsnap's own requests to S3 fail where boto3's succeed, so "
         "it reads through boto3 for now. That is slower, and needs "
         "the interpreter's lock.";
}

}  // namespace tfsnap
