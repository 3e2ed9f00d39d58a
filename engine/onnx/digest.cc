#include "engine/onnx/digest.h"

#include <new>

#include <absl/strings/escaping.h>
#include <openssl/evp.h>

namespace fenc {

Sha1::Sha1() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (context_ == nullptr || EVP_DigestInit(context_.get(), EVP_sha1()) != 1)
    throw std::bad_alloc();
}

void Sha1::Add(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
}

std::string Sha1::Finish() {
  unsigned char digest[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  EVP_DigestFinal(context_.get(), digest, &size);
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest), size});
}

std::string Sha1Of(std::string_view bytes) {
  Sha1 sha1;
  sha1.Add(bytes);
  return sha1.Finish();
}

}  // namespace fenc
