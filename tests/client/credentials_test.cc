#include <string>

#include <absl/time/clock.h>

#include "client/client.h"
#include "tests/client/fake_server.h"
#include "tests/client/helpers.h"

namespace fenc::client {
namespace {

using testing::AllOf;
using testing::Not;

class TokenTest : public testing::Test {
 protected:
  absl::StatusOr<Client> WithFile(const std::string& contents) const {
    folder.Write("token", contents);
    return Client::Create({.address = server.address(), .token_file = folder.Path("token")});
  }

  std::string HeaderFrom(const Client& client) const {
    EXPECT_EQ(EchoedValue(client.Infer(EchoRequest(1))), 1);
    return server.LastAuthorization();
  }

  FakeServer server;
  ScratchFolder folder;
};

TEST_F(TokenTest, GoesWithEveryKindOfCall) {
  const auto with = [this](const char* token) {
    return Client::Create({.address = server.address(), .token = token}).value();
  };
  EXPECT_EQ(HeaderFrom(with("")), "");
  EXPECT_EQ(HeaderFrom(with("unary")), "Bearer unary");
  EXPECT_EQ(EchoedValue(with("async").InferAsync(EchoRequest(2)).get()), 2);
  EXPECT_EQ(server.LastAuthorization(), "Bearer async");
  EXPECT_EQ(EchoedValue(with("stream").OpenStream().Infer(EchoRequest(3)).get()), 3);
  EXPECT_EQ(server.LastAuthorization(), "Bearer stream");
}

TEST_F(TokenTest, ReadsFilesAsPeopleSaveThem) {
  for (const char* contents : {"t#k=", "t#k=\n", "\xEF\xBB\xBFt#k=\r\n", " t#k=\t\n\n",
                               "\xEF\xBB\xBF# Ours\r\n\r\nt#k=\r\nolder\r\n"}) {
    EXPECT_EQ(HeaderFrom(WithFile(contents).value()), "Bearer t#k=") << contents;
  }
}

TEST_F(TokenTest, FollowsItsFileButOutlastsAnEmptyOne) {
  const Client client = WithFile("old").value();
  folder.Write("token", "");
  absl::SleepFor(absl::Milliseconds(300));
  EXPECT_EQ(HeaderFrom(client), "Bearer old");
  folder.Write("token", "new");
  absl::SleepFor(absl::Milliseconds(300));
  EXPECT_EQ(HeaderFrom(client), "Bearer new");
}

TEST_F(TokenTest, NamesTheMistakeButNeverTheToken) {
  const auto discreet = [](const char* text) {
    return AllOf(FailsWith(text), Not(FailsWith("s3cret")));
  };
  EXPECT_THAT(WithFile("# s3cret\n"), discreet("holds no token"));
  EXPECT_THAT(WithFile("Bearer s3cret"), discreet("no spaces"));
  EXPECT_THAT(WithFile("\xFF\xFEs3cret"), discreet("UTF-16"));
  EXPECT_THAT(WithFile("s3cret" + std::string(8000, 'x')), discreet("longer than"));
  EXPECT_THAT(Client::Create({.token = "s3cret\n"}), discreet("printable ASCII"));
  EXPECT_THAT(Client::Create({.token_file = "s3cret"}), discreet("No such file"));
  EXPECT_THAT(Client::Create({.token_file = folder.Path("")}), discreet("Is a directory"));
  EXPECT_THAT(Client::Create({.token = "s3cret", .token_file = "file"}), discreet("not both"));
}

TEST(TlsTest, ChecksItsFilesBeforeAnyCall) {
  const ScratchFolder folder;
  folder.Write("cert", "-----BEGIN CERTIFICATE-----\n");
  folder.Write("locked", "-----BEGIN ENCRYPTED PRIVATE KEY-----\n");
  const std::string cert = folder.Path("cert");
  const std::string locked = folder.Path("locked");
  const auto create = [](const TlsOptions& tls) { return Client::Create({.tls = tls}); };
  EXPECT_THAT(create({.ca_cert_file = folder.Path("absent")}), FailsWith("No such file"));
  EXPECT_THAT(create({.ca_cert_file = locked}), FailsWith("holds no CERTIFICATE"));
  EXPECT_THAT(create({.cert_file = cert}), FailsWith("both or neither"));
  EXPECT_THAT(create({.cert_file = cert, .key_file = cert}), FailsWith("holds no PRIVATE KEY"));
  EXPECT_THAT(create({.cert_file = cert, .key_file = locked}), FailsWith("passphrase"));
}

TEST(TlsTest, NeverFallsBackToPlaintext) {
  const FakeServer server;
  const ClientOptions options{
      .address = server.address(), .retry = {.max_attempts = 1}, .tls = {.enabled = true}};
  EXPECT_THAT(Client::Create(options).value().Live(), FailsWith("does not use TLS"));
}

}  // namespace
}  // namespace fenc::client
