#include "server/http/service.h"

#include <poll.h>

#include <utility>

#include <absl/strings/ascii.h>
#include <google/protobuf/util/json_util.h>
#include <nlohmann/json.hpp>

#include "base/quote.h"
#include "base/status.h"
#include "server/http/encode.h"
#include "server/http/inflate.h"
#include "server/protocol/metadata.h"
#include "server/protocol/sizes.h"
#include "server/serving/inference.h"

namespace fenc {
namespace {

namespace api = inference;
using enum Route::Call;

constexpr std::string_view kDescription =
#include "openapi.inc"
    ;

class HttpExchange final : public Exchange {
 public:
  HttpExchange(HttpRequest& request, HttpService::Answer answer, Admission& admission)
      : request_(request), answer_(std::move(answer)), admission_(admission) {}

  Clock::time_point arrival() const override { return request_.arrival; }
  Clock::time_point deadline() const override { return Clock::time_point::max(); }
  CallerTrace trace() const override { return {"http", request_.traceparent, request_.tracestate}; }

  // A client cancels by closing its connection. Asking is not worth it for a brief request.
  bool IsCancelled() const override {
    pollfd socket{.fd = request_.socket, .events = POLLRDHUP};
    return Clock::now() - arrival() > std::chrono::milliseconds(5) && poll(&socket, 1, 0) > 0;
  }

  absl::StatusOr<ModelName> ReadModelName() override {
    return ModelName{request_.route.model, request_.route.version};
  }

  absl::Status Read(RequestReader& reader) override {
    request_.holds.clear();  // From here the serving core counts the body.
    return Decode(request_, reader, form_);
  }

  int64_t message_bytes() const override { return std::ssize(request_.body); }

  absl::Status Encode(Response& response) override {
    FENC_ASSIGN_OR_RETURN(reply_, fenc::Encode(response, form_, admission_));
    return absl::OkStatus();
  }

  void Finish(const absl::Status& status, Response& response) override {
    if (!status.ok()) reply_ = HttpReply::Of(status);
    reply_.holds = std::move(response.holds);
    answer_(std::move(reply_));
  }

 private:
  HttpRequest& request_;
  const HttpService::Answer answer_;
  Admission& admission_;
  ReplyForm form_;
  HttpReply reply_;
};

absl::StatusOr<HttpReply> ReplyOf(const google::protobuf::Message& message) {
  HttpReply reply;
  FENC_RETURN_IF_ERROR(
      google::protobuf::util::MessageToJsonString(message, &reply.json,
                                                  {.always_print_fields_with_no_presence = true,
                                                   .preserve_proto_field_names = true,
                                                   .unquote_int64_if_possible = true}));
  return reply;
}

// For the calls that name a model, and that fill a message in.
template <typename Request, typename Response>
absl::StatusOr<HttpReply> Describe(absl::Status (*fill)(const Repository&, const Request&,
                                                        Response&),
                                   const Repository& repository, const Route& route) {
  Request request;
  request.set_name(route.model);
  request.set_version(route.version);
  Response response;
  FENC_RETURN_IF_ERROR(fill(repository, request, response));
  return ReplyOf(response);
}

HttpReply Verdict(const char* key, bool yes, nlohmann::json body = {}) {
  body[key] = yes;
  return {yes ? 200 : 503, body.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)};
}

// The body of a repository's call, which may be empty.
absl::StatusOr<nlohmann::json> ParseSmall(std::string_view body) {
  constexpr int kMaxDepth = 8;
  if (absl::StripAsciiWhitespace(body).empty()) return nlohmann::json::object();
  bool is_deep = false;
  const auto watch = [&](int depth, nlohmann::json::parse_event_t, nlohmann::json&) {
    return !(is_deep |= depth > kMaxDepth);
  };
  nlohmann::json parsed = nlohmann::json::parse(body, watch, /*allow_exceptions=*/false);
  if (parsed.is_object() && !is_deep) return parsed;
  return Invalid("the body is not a JSON object that is at most ", kMaxDepth, " deep");
}

absl::StatusOr<HttpReply> ListModels(const Repository& repository, std::string_view body) {
  FENC_ASSIGN_OR_RETURN(nlohmann::json given, ParseSmall(body));
  api::RepositoryIndexRequest request;
  request.set_ready(given["ready"] == true);
  api::RepositoryIndexResponse index;
  FENC_RETURN_IF_ERROR(FillIndex(repository, request, index));
  FENC_ASSIGN_OR_RETURN(HttpReply reply, ReplyOf(index));
  reply.json = nlohmann::json::parse(reply.json)["models"].dump();
  return reply;
}

}  // namespace

HttpReply HttpService::Refuse(const HttpRequest& request, const absl::Status& why,
                              std::optional<int> status) const {
  if (request.route.call == kInfer) parts_.infer.observer.RequestUnrouted(why.code());
  return HttpReply::Of(why, status);
}

std::optional<HttpReply> HttpService::CheckHead(const HttpRequest& request,
                                                std::string_view method) const {
  const Route& route = request.route;
  if (route.call == kNone)
    return Refuse(request, absl::NotFoundError("there is no such path; see /openapi.json"));
  if (route.call == kNotOffered) {
    return Refuse(request, Unsupported("shared memory is offered over gRPC alone, and traces and "
                                       "logs are set up at the start"));
  }
  if (route.takes_post() ? method != "POST" : method != "GET" && method != "HEAD")
    return Refuse(request, Invalid("this path takes ", route.takes_post() ? "POST" : "GET"), 405);
  if (const Tokens& tokens = parts_.secrets.tokens();
      tokens.required() && route.call != kLive && route.call != kReady) {
    if (const absl::Status allowed = tokens.Check(request.authorization); !allowed.ok())
      return Refuse(request, allowed);
  } else if (!request.origin.empty() && route.takes_post()) {
    // Any page that a browser shows can post to a port of its machine, but it knows no token.
    return Refuse(request,
                  absl::PermissionDeniedError("the request has an Origin; a web page may call only "
                                              "a server that has --auth-token-file"));
  }
  const std::string_view encoding = request.content_encoding;
  if (encoding.empty() || encoding == "identity" ||
      (route.call == kInfer && IsInflatable(encoding)))
    return std::nullopt;
  return Refuse(request,
                Invalid("the body is compressed with ", Quote(encoding),
                        "; only an inference may be, with gzip or deflate"),
                415);
}

std::optional<HttpReply> HttpService::MakeRoom(HttpRequest& request, uint64_t body_bytes) const {
  if (body_bytes <= kMaxSmallRequestBytes) return std::nullopt;
  Admission& admission = parts_.infer.admission;
  const int limit = admission.limits().request_bytes;
  if (request.route.call != kInfer || std::cmp_greater(body_bytes, limit + kEnvelopeBytes)) {
    return Refuse(request, absl::ResourceExhaustedError(
                               absl::StrCat("the body has at least ", body_bytes, " bytes; ",
                                            request.route.call == kInfer
                                                ? absl::StrCat("--max-request-bytes is ", limit)
                                                : "only an inference may have more than 64 KiB")));
  }
  auto more = static_cast<int64_t>(body_bytes);
  for (const Admission::Hold& hold : request.holds) more -= *hold;
  if (more <= 0) return std::nullopt;
  const absl::StatusOr<Admission::Hold> hold = admission.Reserve(more, request.holds);
  if (!hold.ok()) return Refuse(request, hold.status());
  request.holds.push_back(*hold);
  return std::nullopt;
}

void HttpService::Handle(HttpRequest& request, Answer answer) {
  const Route::Call call = request.route.call;
  if (call == kInfer) {
    return StartInference(
        std::make_unique<HttpExchange>(request, std::move(answer), parts_.infer.admission),
        parts_.infer);
  }
  if (call != kLoad && call != kUnload) {
    absl::StatusOr<HttpReply> reply = Query(request);
    return answer(reply.ok() ? *std::move(reply) : HttpReply::Of(reply.status()));
  }
  const absl::Status started = blocking_.Start([this, &request, answer] {
    const absl::Status status = Control(request);
    answer(status.ok() ? HttpReply{.json = "{}"} : HttpReply::Of(status));
  });
  if (!started.ok()) answer(HttpReply::Of(started));
}

absl::StatusOr<HttpReply> HttpService::Query(const HttpRequest& request) const {
  const Repository& repository = parts_.infer.repository;
  const Route& route = request.route;
  switch (route.call) {
    case kLive:
      return Verdict("live", parts_.health.Live());
    case kReady:
      return Verdict("ready", parts_.health.Ready());
    case kModelReady: {
      absl::Status found = repository.Find(route.model, route.version).status();
      if (absl::IsNotFound(found)) return found;
      return Verdict("ready", found.ok() && parts_.health.Live(), {{"name", route.model}});
    }
    case kServerMetadata: {
      api::ServerMetadataResponse metadata;
      FillServerMetadata(nullptr, metadata);
      metadata.add_extensions("binary_tensor_data");
      return ReplyOf(metadata);
    }
    case kModelMetadata:
      return Describe(FillMetadata, repository, route);
    case kConfig:
      return Describe(FillConfig, repository, route);
    case kStatistics:
      return Describe(FillStatistics, repository, route);
    case kIndex:
      return ListModels(repository, request.body);
    default:
      return HttpReply{.json = std::string(kDescription)};
  }
}

absl::Status HttpService::Control(const HttpRequest& request) const {
  FENC_ASSIGN_OR_RETURN(nlohmann::json given, ParseSmall(request.body));
  std::vector<std::string> parameters;
  for (const auto& parameter : given["parameters"].items()) parameters.push_back(parameter.key());
  return parts_.Control(request.route.call == kLoad ? &Repository::Load : &Repository::Unload,
                        request.route.model, parameters);
}

}  // namespace fenc
