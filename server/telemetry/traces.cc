#include "server/telemetry/traces.h"

#include <atomic>
#include <map>
#include <mutex>
#include <string>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <opentelemetry/exporters/otlp/otlp_grpc_exporter_factory.h>
#include <opentelemetry/exporters/otlp/otlp_http_exporter_factory.h>
#include <opentelemetry/sdk/common/env_variables.h>
#include <opentelemetry/sdk/common/global_log_handler.h>
#include <opentelemetry/sdk/resource/resource_detector.h>
#include <opentelemetry/sdk/trace/batch_span_processor_factory.h>
#include <opentelemetry/sdk/trace/batch_span_processor_options.h>
#include <opentelemetry/sdk/trace/samplers/parent_factory.h>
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
  if (protocol == "http/protobuf" || protocol == "http/json")
    return otlp::OtlpHttpExporterFactory::Create();
  return Invalid("OTEL_EXPORTER_OTLP_PROTOCOL is ", Quote(protocol),
                 "; expected http/protobuf, http/json or grpc");
}

absl::StatusOr<std::unique_ptr<sdk::Sampler>> ChooseSampler() {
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
  std::unique_ptr<sdk::Sampler> sampler = sdk::TraceIdRatioBasedSamplerFactory::Create(ratio);
  return follows_parent ? sdk::ParentBasedSamplerFactory::Create(std::move(sampler))
                        : std::move(sampler);
}

// The other spans are made only for a request that has been sampled, and must all be kept.
class SamplerOfRequests final : public sdk::Sampler {
 public:
  explicit SamplerOfRequests(std::unique_ptr<sdk::Sampler> chosen) : chosen_(std::move(chosen)) {}

  sdk::SamplingResult ShouldSample(
      const SpanContext& parent, otel::trace::TraceId trace, OtelText name,
      otel::trace::SpanKind kind, const otel::common::KeyValueIterable& attributes,
      const otel::trace::SpanContextKeyValueIterable& links) noexcept override {
    if (kind == otel::trace::SpanKind::kServer)
      return chosen_->ShouldSample(parent, trace, name, kind, attributes, links);
    return {sdk::Decision::RECORD_AND_SAMPLE, nullptr, parent.trace_state()};
  }

  OtelText GetDescription() const noexcept override { return chosen_->GetDescription(); }

 private:
  const std::unique_ptr<sdk::Sampler> chosen_;
};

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

otel::trace::StartSpanOptions StartingAt(Clock::time_point start) {
  otel::trace::StartSpanOptions options;
  options.start_steady_time = start;
  options.start_system_time = std::chrono::system_clock::now() - (Clock::now() - start);
  return options;
}

class OtelTracer final : public Tracer {
 public:
  OtelTracer(std::unique_ptr<sdk::SpanExporter> exporter, std::unique_ptr<sdk::Sampler> sampler)
      : provider_(sdk::BatchSpanProcessorFactory::Create(std::move(exporter), {}), OwnResource(),
                  std::make_unique<SamplerOfRequests>(std::move(sampler))),
        tracer_(provider_.GetTracer("fenc", FENC_VERSION)) {}

  void Record(const FinishedRequest& request) override {
    otel::trace::StartSpanOptions options = StartingAt(request.arrival);
    options.kind = otel::trace::SpanKind::kServer;
    if (!request.caller.traceparent.empty()) {
      otel::context::Context none;
      options.parent =
          otel::trace::propagation::HttpTraceContext().Extract(Headers(request.caller), none);
    }
    const auto span = tracer_->StartSpan("infer", options);
    if (!span->IsRecording()) return;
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

  bool Flush() override { return provider_.ForceFlush(std::chrono::seconds(2)); }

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

  sdk::TracerProvider provider_;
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
  FENC_ASSIGN_OR_RETURN(std::unique_ptr<sdk::Sampler> sampler, ChooseSampler());
  FENC_ASSIGN_OR_RETURN(std::unique_ptr<sdk::SpanExporter> exporter, ChooseExporter());
  spdlog::info("tracing, with the sampler {}", std::string(sampler->GetDescription()));
  return std::make_unique<OtelTracer>(std::move(exporter), std::move(sampler));
}

}  // namespace fenc
