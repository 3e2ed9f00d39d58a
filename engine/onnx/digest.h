// SHA-1, which is what ONNX's `checksum` holds. It detects accidents, not forgery.
#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;  // NOLINT(readability-identifier-naming): OpenSSL's EVP_MD_CTX.

namespace fenc {

class Sha1 {
 public:
  Sha1();

  void Add(std::string_view bytes);

  // 40 hexadecimal digits, in lower case. Call it once.
  std::string Finish();

 private:
  std::shared_ptr<evp_md_ctx_st> context_;
};

std::string Sha1Of(std::string_view bytes);

}  // namespace fenc
