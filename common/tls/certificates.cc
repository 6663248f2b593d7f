#include "common/tls/certificates.h"

#include <openssl/decoder.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "common/net/address.h"
#include "common/os/clock.h"
#include "common/os/host.h"
#include "common/text/display.h"

namespace coord {
namespace {

template <typename T, auto Free>
struct Freer {
  void operator()(T* object) const { Free(object); }
};
template <typename T, auto Free>
using Owned = std::unique_ptr<T, Freer<T, Free>>;
using Bio = Owned<BIO, BIO_free>;
using Key = Owned<EVP_PKEY, EVP_PKEY_free>;
using PublicKey = Owned<X509_PUBKEY, X509_PUBKEY_free>;
using Certificate = Owned<X509, X509_free>;
using Extensions = std::vector<std::pair<int, std::string>>;

// Certificates are valid since yesterday, for hosts whose clocks run behind.
constexpr absl::Duration kBackdating = absl::Hours(24);
// Every token and credential holds the authority's certificate, so that cannot be renewed.
constexpr absl::Duration kAuthorityLifetime = absl::Hours(30 * 365 * 24);
constexpr size_t kLongestName = 253;

absl::Status OpenSslError(absl::string_view what) {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return absl::InvalidArgumentError(absl::StrCat(what, ": ", reason ? reason : "unknown error"));
}

// Decodes `bytes` with one of OpenSSL's readers, whose further arguments are all optional.
template <typename Result, typename T, typename... Optional>
absl::StatusOr<Result> Decode(const std::string& bytes, T* (*read)(BIO*, Optional...),
                              absl::string_view what) {
  const Bio input(BIO_new_mem_buf(bytes.data(), static_cast<int>(bytes.size())));
  Result result(read(input.get(), Optional{}...));
  if (!result) return OpenSslError(absl::StrCat("not a valid ", what));
  return result;
}

template <typename T, typename Object, typename... Optional>
absl::StatusOr<std::string> Encode(const T& object, int (*write)(BIO*, Object*, Optional...)) {
  const Bio output(BIO_new(BIO_s_mem()));
  if (write(output.get(), object.get(), Optional{}...) != 1) return OpenSslError("cannot encode");
  char* data = nullptr;
  const long size = BIO_get_mem_data(output.get(), &data);
  return std::string(data, size);
}

// OpenSSL 3.0's usual readers of keys take four times as long as these, to try every kind of key.
absl::StatusOr<Key> ReadPrivateKey(const std::string& pem) {
  EVP_PKEY* key = nullptr;
  const Owned<OSSL_DECODER_CTX, OSSL_DECODER_CTX_free> decoder(OSSL_DECODER_CTX_new_for_pkey(
      &key, "PEM", nullptr, "EC", EVP_PKEY_KEYPAIR, nullptr, nullptr));
  const Bio input(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  if (OSSL_DECODER_from_bio(decoder.get(), input.get()) == 1) return Key(key);
  return OpenSslError("not a valid private key");
}

absl::StatusOr<PublicKey> ReadPublicKey(const std::string& pem) {
  // A stranger sends this one: an "encrypted" key must not make OpenSSL ask for a password.
  if (absl::StrContains(pem, "ENCRYPTED")) return absl::InvalidArgumentError("not a public key");
  ASSIGN_OR_RETURN(PublicKey key, Decode<PublicKey>(pem, PEM_read_bio_X509_PUBKEY, "public key"));
  if (X509_PUBKEY_get0(key.get()) == nullptr) return OpenSslError("not a valid public key");
  return key;
}

absl::StatusOr<Certificate> ReadCertificate(const std::string& pem) {
  return Decode<Certificate>(pem, PEM_read_bio_X509, "certificate");
}

Validity FromNow(absl::Duration lifetime) {
  const absl::Time now = absl::FromTimeT(absl::ToTimeT(WallTime()));
  return {now, now + absl::Ceil(lifetime, absl::Seconds(1))};
}

absl::Time ToTime(const ASN1_TIME* time) {
  std::tm parts{};
  ASN1_TIME_to_tm(time, &parts);
  return absl::FromTM(parts, absl::UTCTimeZone());
}

// `issuer` is null for a certificate that signs itself.
absl::StatusOr<std::string> Sign(const std::string& common_name, EVP_PKEY* subject_key,
                                 const Validity& validity, const Extensions& extensions,
                                 X509* issuer, EVP_PKEY* issuer_key) {
  const Certificate certificate(X509_new());
  X509* const x509 = certificate.get();
  if (issuer == nullptr) issuer = x509;
  const Owned<ASN1_INTEGER, ASN1_INTEGER_free> serial(
      s2i_ASN1_INTEGER(nullptr, ("0x" + RandomHex(16)).c_str()));
  bool ok =
      X509_set_version(x509, X509_VERSION_3) && X509_set_serialNumber(x509, serial.get()) &&
      ASN1_TIME_set(X509_getm_notBefore(x509), absl::ToTimeT(validity.issued - kBackdating)) &&
      ASN1_TIME_set(X509_getm_notAfter(x509), absl::ToTimeT(validity.expires)) &&
      X509_NAME_add_entry_by_txt(X509_get_subject_name(x509), "CN", MBSTRING_ASC,
                                 reinterpret_cast<const uint8_t*>(common_name.c_str()), -1, -1,
                                 0) &&
      X509_set_issuer_name(x509, X509_get_subject_name(issuer)) &&
      X509_set_pubkey(x509, subject_key);
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, x509, nullptr, nullptr, 0);
  for (const auto& [id, value] : extensions) {
    const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()));
    ok = ok && extension && X509_add_ext(x509, extension.get(), -1);
  }
  if (!ok || X509_sign(x509, issuer_key, EVP_sha256()) == 0) {
    return OpenSslError("cannot make a certificate");
  }
  return Encode(certificate, PEM_write_bio_X509);
}

absl::StatusOr<Key> NewKey() {
  Key key(EVP_EC_gen("P-256"));
  if (!key) return OpenSslError("cannot generate a key");
  return key;
}

absl::StatusOr<std::string> Fingerprint(const PublicKey& key) {
  ASSIGN_OR_RETURN(const std::string der, Encode(key, i2d_X509_PUBKEY_bio));
  return Digest(der);
}

struct Issuer {
  KeyPair text;
  Key key;
  Certificate certificate;
};

// Decoding takes far longer than signing, so the last one is kept.
absl::StatusOr<const Issuer*> DecodeIssuer(const KeyPair& authority) {
  thread_local Issuer last;
  if (last.key && last.text.private_key == authority.private_key &&
      last.text.certificate == authority.certificate) {
    return &last;
  }
  ASSIGN_OR_RETURN(Key key, ReadPrivateKey(authority.private_key));
  ASSIGN_OR_RETURN(Certificate certificate, ReadCertificate(authority.certificate));
  last = {authority, std::move(key), std::move(certificate)};
  return &last;
}

// It takes the key itself, since OpenSSL 3.0 needs far longer to decode one than to make one.
absl::StatusOr<std::string> Issue(const KeyPair& authority, const PublicKey& subject_key, Role role,
                                  const std::string& name,
                                  const std::vector<std::string>& host_names,
                                  absl::Duration lifetime) {
  // A comma or a slash would let the name add to the identity around it.
  if (name.empty() || name.size() > kLongestName || !std::ranges::all_of(name, [](char c) {
        return absl::ascii_isalnum(c) || absl::StrContains("-._@$", c);
      })) {
    return absl::InvalidArgumentError(absl::StrCat(Quoted(name), " cannot name a certificate"));
  }
  ASSIGN_OR_RETURN(const Issuer* issuer, DecodeIssuer(authority));
  ASSIGN_OR_RETURN(const std::string fingerprint, Fingerprint(subject_key));
  const Validity validity = FromNow(lifetime);
  std::string names = "URI:" + Identity{role, name, fingerprint, validity.expires}.ToUri();
  for (const std::string& host : host_names) {
    absl::StrAppend(&names, IsIpAddress(host) ? ",IP:" : ",DNS:", host);
  }
  return Sign(absl::StrCat("coord ", RoleName(role)), X509_PUBKEY_get0(subject_key.get()), validity,
              {{NID_basic_constraints, "critical,CA:FALSE"},
               {NID_key_usage, "critical,digitalSignature"},
               {NID_ext_key_usage, role == Role::kCoordinator ? "serverAuth" : "clientAuth"},
               {NID_authority_key_identifier, "keyid"},
               {NID_subject_alt_name, names}},
              issuer->certificate.get(), issuer->key.get());
}

}  // namespace

bool Validity::IsDueForRenewal(absl::Time now) const {
  return now >= issued + lifetime() / 3 || now < issued - kBackdating;
}

absl::Status Validity::Check(absl::Time now) const {
  if (now >= issued - kBackdating && now < expires) return absl::OkStatus();
  return absl::UnauthenticatedError(
      absl::StrCat(now < issued ? "the certificate is from the future, " + FormatUtc(issued)
                                : "the certificate expired at " + FormatUtc(expires),
                   ", if this host's clock is right that it is ", FormatUtc(now)));
}

absl::Time WallTime() { return absl::FromUnixNanos(WallNanos()); }

std::string FormatUtc(absl::Time time) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S UTC", time, absl::UTCTimeZone());
}

absl::StatusOr<std::string> GeneratePrivateKey() {
  ASSIGN_OR_RETURN(const Key key, NewKey());
  return Encode(key, PEM_write_bio_PrivateKey);
}

absl::StatusOr<std::string> PublicKeyOf(const std::string& private_key) {
  ASSIGN_OR_RETURN(const Key key, ReadPrivateKey(private_key));
  return Encode(key, PEM_write_bio_PUBKEY);
}

absl::StatusOr<std::string> KeyFingerprint(const std::string& public_key) {
  ASSIGN_OR_RETURN(const PublicKey key, ReadPublicKey(public_key));
  return Fingerprint(key);
}

absl::StatusOr<KeyPair> CreateAuthority() {
  KeyPair authority;
  ASSIGN_OR_RETURN(authority.private_key, GeneratePrivateKey());
  ASSIGN_OR_RETURN(const Key key, ReadPrivateKey(authority.private_key));
  ASSIGN_OR_RETURN(authority.certificate,
                   Sign("coord CA " + RandomHex(4), key.get(), FromNow(kAuthorityLifetime),
                        {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                         {NID_key_usage, "critical,keyCertSign"},
                         {NID_subject_key_identifier, "hash"}},
                        nullptr, key.get()));
  return authority;
}

absl::StatusOr<std::string> IssueCertificate(const KeyPair& authority,
                                             const std::string& public_key, Role role,
                                             const std::string& name,
                                             const std::vector<std::string>& host_names,
                                             absl::Duration lifetime) {
  ASSIGN_OR_RETURN(const PublicKey subject_key, ReadPublicKey(public_key));
  return Issue(authority, subject_key, role, name, host_names, lifetime);
}

absl::StatusOr<KeyPair> IssueKeyPair(const KeyPair& authority, Role role, const std::string& name,
                                     const std::vector<std::string>& host_names) {
  ASSIGN_OR_RETURN(const Key key, NewKey());
  KeyPair pair;
  ASSIGN_OR_RETURN(pair.private_key, Encode(key, PEM_write_bio_PrivateKey));
  X509_PUBKEY* public_key = nullptr;
  if (X509_PUBKEY_set(&public_key, key.get()) != 1) return OpenSslError("cannot encode");
  ASSIGN_OR_RETURN(pair.certificate, Issue(authority, PublicKey(public_key), role, name, host_names,
                                           kLongestLifetime));
  return pair;
}

absl::StatusOr<Identity> IdentityOf(const std::string& certificate) {
  ASSIGN_OR_RETURN(const Certificate x509, ReadCertificate(certificate));
  const Owned<GENERAL_NAMES, GENERAL_NAMES_free> names(static_cast<GENERAL_NAMES*>(
      X509_get_ext_d2i(x509.get(), NID_subject_alt_name, nullptr, nullptr)));
  const GENERAL_NAME* first = sk_GENERAL_NAME_value(names.get(), 0);
  if (first == nullptr || first->type != GEN_URI) return Identity{};
  const ASN1_STRING* uri = first->d.uniformResourceIdentifier;
  return Identity::FromUri({reinterpret_cast<const char*>(ASN1_STRING_get0_data(uri)),
                            static_cast<size_t>(ASN1_STRING_length(uri))});
}

absl::StatusOr<Validity> ValidityOf(const std::string& certificate) {
  ASSIGN_OR_RETURN(const Certificate x509, ReadCertificate(certificate));
  return Validity{ToTime(X509_get0_notBefore(x509.get())) + kBackdating,
                  ToTime(X509_get0_notAfter(x509.get()))};
}

absl::StatusOr<std::string> CertificateToDer(const std::string& certificate) {
  ASSIGN_OR_RETURN(const Certificate x509, ReadCertificate(certificate));
  return Encode(x509, i2d_X509_bio);
}

absl::StatusOr<std::string> CertificateFromDer(const std::string& der) {
  ASSIGN_OR_RETURN(const Certificate x509, Decode<Certificate>(der, d2i_X509_bio, "certificate"));
  return Encode(x509, PEM_write_bio_X509);
}

std::string Digest(absl::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(),
         reinterpret_cast<uint8_t*>(digest.data()));
  return absl::BytesToHexString(digest);
}

}  // namespace coord
