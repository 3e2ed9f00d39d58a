#include "server/telemetry/traces.h"

#include <atomic>
#include <map>
#include <mutex>
#include <string>

#include <absl/random/random.h>
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <opentelemetry/exporters/otlp/otlp_grpc_exporter_factory.h>
#include <opentelemetry/exporters/otlp/otlp_http_exporter_factory.h>
#include <opentelemetry/sdk/common/env_variables.h>
#include <opentelemetry/sdk/common/global_log_handler.h>
#include <opentelemetry/sdk/resource/resource_detector.h>
#include <opentelemetry/sdk/trace/batch_span_processor_factory.h>
#include <opentelemetry/sdk/trace/batch_span_processor_options.h>
#include <opentelemetry/sdk/trace/samplers/trace_id_ratio_factory.h>
#include <opentelemetry/sdk/trace/tracer_provider.h>
#include <opentelemetry/trace/propagation/http_trace_context.h>
#include <spdlog/spdlog.h>

#include "base/quote.h"
#include "base/status.h"

namespace fenc {
namespace {

namespace otel = opentelemetry;
namespace otlp = otel::exporter::otlp;
namespace sdk = otel::sdk::trace;
namespace logs = otel::sdk::common::internal_log;
using otel::trace::SpanContext;
using OtelText = otel::nostd::string_view;
using Attributes = std::vector<std::pair<OtelText, otel::common::AttributeValue>>;

constexpr char kBatch[] = "batch";

OtelText TextOf(std::string_view text) { return {text.data(), text.size()}; }

// In lower case. Empty counts as unset.
std::string Setting(const char* name, const std::string& otherwise = "") {
  std::string value;
  otel::sdk::common::GetStringEnvironmentVariable(name, value);
  return value.empty() ? otherwise : absl::AsciiStrToLower(value);
}

// The library reads the other variables by itself.
absl::StatusOr<std::unique_ptr<sdk::SpanExporter>> ChooseExporter() {
  const std::string protocol = Setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL",
                                       Setting("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf"));
  if (protocol == "grpc") return otlp::OtlpGrpcExporterFactory::Create();
  if (protocol == "http/protobuf" || protocol == "http/json") {
    otlp::OtlpHttpExporterOptions options;
    options.content_type = protocol == "http/json" ? otlp::HttpRequestContentType::kJson
                                                   : otlp::HttpRequestContentType::kBinary;
    // The library adds its path to an endpoint even if that ends in a slash.
    options.url = absl::StrReplaceAll(options.url, {{"//v1/traces", "/v1/traces"}});
    options.compression = "none";  // It is built without any, and would report an error each time.
    return otlp::OtlpHttpExporterFactory::Create(options);
  }
  return Invalid("OTEL_EXPORTER_OTLP_PROTOCOL is ", Quote(protocol),
                 "; expected http/protobuf, http/json or grpc");
}

// Chooses among requests before any span is started, as even one that is dropped costs allocations.
class Sampling {
 public:
  Sampling(bool follows_parent, double ratio)
      : follows_parent_(follows_parent),
        ratio_(ratio),
        by_trace_(sdk::TraceIdRatioBasedSamplerFactory::Create(ratio)) {}

  bool Takes(const SpanContext& parent) {
    thread_local absl::InsecureBitGen random;
    if (!parent.IsValid()) return absl::Bernoulli(random, ratio_);
    if (follows_parent_) return parent.IsSampled();
    // By the trace's ID, so that all services with this ratio take the same traces.
    return by_trace_
        ->ShouldSample(parent, parent.trace_id(), "", otel::trace::SpanKind::kServer,
                       otel::common::NoopKeyValueIterable(), otel::trace::NullSpanContext())
        .IsSampled();
  }

  std::string description() const {
    return absl::StrCat(ratio_, " of requests",
                        follows_parent_ ? ", or as their callers choose" : "");
  }

 private:
  bool follows_parent_;
  double ratio_;
  std::unique_ptr<sdk::Sampler> by_trace_;
};

absl::StatusOr<Sampling> ChooseSampling() {
  const std::string whole = Setting("OTEL_TRACES_SAMPLER", "parentbased_always_on");
  std::string_view name = whole;
  const bool follows_parent = absl::ConsumePrefix(&name, "parentbased_");
  double ratio = name == "always_on" ? 1 : 0;
  if (name == "traceidratio") {
    const std::string text = Setting("OTEL_TRACES_SAMPLER_ARG", "1");
    const bool is_ratio = absl::SimpleAtod(text, &ratio) && ratio >= 0 && ratio <= 1;
    if (!is_ratio) return Invalid("OTEL_TRACES_SAMPLER_ARG is ", Quote(text), "; expected 0 to 1");
  } else if (name != "always_on" && name != "always_off") {
    return Invalid("OTEL_TRACES_SAMPLER is ", Quote(whole),
                   "; expected always_on, always_off or traceidratio, or one after parentbased_");
  }
  return Sampling(follows_parent, ratio);
}

// With no collector, the library would write a line for every span.
class RareLog final : public logs::LogHandler {
 public:
  void Handle(logs::LogLevel /*level*/, const char* /*file*/, int /*line*/, const char* message,
              const otel::sdk::common::AttributeMap& /*attributes*/) noexcept override {
    Clock::time_point next = next_;
    const Clock::time_point now = Clock::now();
    if (now >= next && next_.compare_exchange_strong(next, now + std::chrono::minutes(1)))
      spdlog::warn("traces may be lost: {}", Quote(message != nullptr ? message : ""));
  }

 private:
  std::atomic<Clock::time_point> next_;
};

class Headers final : public otel::context::propagation::TextMapCarrier {
 public:
  explicit Headers(const CallerTrace& caller) : caller_(caller) {}

  OtelText Get(OtelText key) const noexcept override {
    return TextOf(key == "traceparent" ? caller_.traceparent : caller_.tracestate);
  }
  void Set(OtelText /*key*/, OtelText /*value*/) noexcept override {}

 private:
  const CallerTrace& caller_;
};

SpanContext ParentOf(const CallerTrace& caller) {
  if (caller.traceparent.empty()) return SpanContext::GetInvalid();
  otel::context::Context none;
  return otel::trace::GetSpan(
             otel::trace::propagation::HttpTraceContext().Extract(Headers(caller), none))
      ->GetContext();
}

otel::trace::StartSpanOptions StartingAt(Clock::time_point start) {
  otel::trace::StartSpanOptions options;
  options.start_steady_time = start;
  options.start_system_time = std::chrono::system_clock::now() - (Clock::now() - start);
  return options;
}

class OtelTracer final : public Tracer {
 public:
  OtelTracer(std::unique_ptr<sdk::SpanProcessor> processor, Sampling sampling)
      : sampling_(std::move(sampling)),
        processor_(*processor),
        provider_(std::move(processor), OwnResource()),
        tracer_(provider_.GetTracer("fenc", FENC_VERSION)) {}

  void Record(const FinishedRequest& request) override {
    const SpanContext parent = ParentOf(request.caller);
    if (!sampling_.Takes(parent)) return;
    otel::trace::StartSpanOptions options = StartingAt(request.arrival);
    options.kind = otel::trace::SpanKind::kServer;
    options.parent = parent;
    const auto span = tracer_->StartSpan("infer", options);
    const RequestReport& report = request.report;
    const std::string code = absl::StatusCodeToString(report.code);
    span->SetAttribute("fenc.protocol", request.caller.protocol);
    span->SetAttribute("fenc.model", TextOf(request.model));
    span->SetAttribute("fenc.version", TextOf(request.version));
    span->SetAttribute("fenc.rows", report.rows);
    span->SetAttribute("fenc.code", code);
    if (report.device) span->SetAttribute("fenc.device", NameOf(*report.device));
    if (report.code != absl::StatusCode::kOk)
      span->SetStatus(otel::trace::StatusCode::kError, code);
    AddStages(request, span->GetContext());
    span->End({request.arrival + std::chrono::round<Clock::duration>(report.total)});
  }

  // The provider's own ForceFlush reports success whatever happens.
  bool Flush() override { return processor_.ForceFlush(std::chrono::seconds(2)); }

 private:
  using Links = std::vector<std::pair<SpanContext, Attributes>>;

  static otel::sdk::resource::Resource OwnResource() {
    using otel::sdk::resource::Resource;
    otel::sdk::resource::ResourceAttributes own = {{"service.version", FENC_VERSION}};
    const Resource given = otel::sdk::resource::OTELResourceDetector().Detect();
    if (!given.GetAttributes().contains("service.name")) own.SetAttribute("service.name", "fenc");
    return Resource::Create(own);
  }

  void AddStages(const FinishedRequest& request, const SpanContext& parent) {
    Clock::time_point at = request.arrival;
    for (size_t i = 0; i < kStageNames.size() && request.report.stages[i]; ++i) {
      otel::trace::StartSpanOptions options = StartingAt(at);
      options.parent = parent;
      Links links;
      if (static_cast<Stage>(i) == Stage::kCompute && request.batch)
        links.emplace_back(BatchOf(request), Attributes());
      at += std::chrono::round<Clock::duration>(*request.report.stages[i]);
      tracer_->StartSpan(kStageNames[i], Attributes(), links, options)->End({at});
    }
  }

  // A batch serves several traces, so it has one of its own. Its first sampled request makes that.
  SpanContext BatchOf(const FinishedRequest& request) {
    constexpr size_t kRemembered = 4096;
    const auto [start, end] = *request.batch;
    const std::lock_guard lock(mutex_);
    if (const auto found = batches_.find({end, start}); found != batches_.end())
      return found->second;
    const auto span =
        tracer_->StartSpan(kBatch, {{"fenc.model", TextOf(request.model)}}, StartingAt(start));
    span->End({end});
    if (batches_.size() == kRemembered) batches_.erase(batches_.begin());
    return batches_.emplace(std::pair(end, start), span->GetContext()).first->second;
  }

  Sampling sampling_;
  sdk::SpanProcessor& processor_;
  sdk::TracerProvider provider_;  // It keeps every span that is started.
  const otel::nostd::shared_ptr<otel::trace::Tracer> tracer_;
  std::mutex mutex_;
  std::map<std::pair<Clock::time_point, Clock::time_point>, SpanContext> batches_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Tracer>> StartTracing() {
  const bool has_endpoint =
      !Setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", Setting("OTEL_EXPORTER_OTLP_ENDPOINT"))
           .empty();
  const std::string kind = Setting("OTEL_TRACES_EXPORTER", has_endpoint ? "otlp" : "none");
  if (kind == "none" || Setting("OTEL_SDK_DISABLED") == "true") return nullptr;
  if (kind != "otlp")
    return Invalid("OTEL_TRACES_EXPORTER is ", Quote(kind), "; expected otlp or none");
  logs::GlobalLogHandler::SetLogHandler(otel::nostd::shared_ptr<logs::LogHandler>(new RareLog));
  FENC_ASSIGN_OR_RETURN(Sampling sampling, ChooseSampling());
  FENC_ASSIGN_OR_RETURN(std::unique_ptr<sdk::SpanExporter> exporter, ChooseExporter());
  spdlog::info("tracing {}", sampling.description());
  return std::make_unique<OtelTracer>(
      sdk::BatchSpanProcessorFactory::Create(std::move(exporter), {}), std::move(sampling));
}

}  // namespace fenc
