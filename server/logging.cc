#include "server/logging.h"

#include <memory>
#include <string>

#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink_registry.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <nlohmann/json.hpp>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

namespace fenc {
namespace {

// Whatever a message holds, it stays within its line.
class EscapedMessage final : public spdlog::custom_flag_formatter {
 public:
  explicit EscapedMessage(bool as_json) : as_json_(as_json) {}

  void format(const spdlog::details::log_msg& event, const std::tm& /*time*/,
              spdlog::memory_buf_t& line) override {
    const std::string message(event.payload.begin(), event.payload.end());
    std::string escaped;
    if (as_json_) {
      escaped =
          nlohmann::json(message).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
    } else {
      for (const char c : message)
        escaped += absl::ascii_iscntrl(c) ? absl::StrFormat("\\x%02x", c) : std::string(1, c);
    }
    line.append(escaped.data(), escaped.data() + escaped.size());
  }

  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<EscapedMessage>(as_json_);
  }

 private:
  bool as_json_;
};

// gRPC and protobuf log through abseil.
class LibrarySink final : public absl::LogSink {
  void Send(const absl::LogEntry& entry) override {
    if (entry.log_severity() >= absl::LogSeverity::kWarning)
      spdlog::warn("gRPC: {}", std::string(entry.text_message()));
  }
};

void TakeOverLibraries() {
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(new LibrarySink());
}

}  // namespace

void StartLogging(bool as_json) {
  auto formatter = std::make_unique<spdlog::pattern_formatter>(spdlog::pattern_time_type::utc);
  formatter->add_flag<EscapedMessage>('*', as_json);
  formatter->set_pattern(as_json ? R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":%*})"
                                 : "%Y-%m-%dT%H:%M:%S.%eZ %^%l%$ %*");
  spdlog::set_default_logger(spdlog::stderr_color_mt("fenc"));
  spdlog::set_formatter(std::move(formatter));
  TakeOverLibraries();
}

}  // namespace fenc
