// coordctl user and coordctl token.
#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "common/flags/values.h"
#include "common/os/file.h"
#include "common/rpc/access_methods.h"
#include "common/text/display.h"
#include "common/text/table.h"
#include "common/time/time.h"
#include "coordctl/commands/command.h"
#include "coordctl/commands/describe.h"
#include "coordctl/output/console.h"

namespace coord::cli {
namespace {

using v1::Credential;

absl::Status ConnectToCluster(Context& context) {
  RETURN_IF_ERROR(context.session.Configure(context.connection));
  if (!context.session.local()) return context.session.Connect({});
  return absl::FailedPreconditionError(
      "users and tokens need a cluster; pass --config with a copy of coordd's admin.yaml");
}

void DeclareTerms(Flags& flags, const char* default_term, v1::IssueRequest& request) {
  flags.Add("--expires", "DURATION|never",
            absl::StrCat("When it stops working for good (default: ", default_term, ")"),
            [&request](const std::string& text) -> absl::Status {
              request.clear_ends_after();
              if (absl::EqualsIgnoreCase(text, "never")) return absl::OkStatus();
              ASSIGN_OR_RETURN(const absl::Duration term, ParseDuration(text));
              *request.mutable_ends_after() = ToProto(term);
              return absl::OkStatus();
            });
  flags.Add("--note", "TEXT", "What it is for", [&request](const std::string& text) {
    request.set_note(Printable(text));
    return absl::OkStatus();
  });
}

std::string Describe(const v1::CredentialList& list, bool tokens) {
  std::vector<std::vector<std::string>> rows = {
      {"ID", "USER", "ROLE", "STATE", "ISSUED", "BY", "EXPIRES", "NOTE"}};
  for (const Credential& credential : list.credentials()) {
    rows.push_back({credential.id(), credential.user(),
                    EnumWords(Credential::Kind_Name(credential.kind()), "KIND_"),
                    EnumWords(Credential::State_Name(credential.state()), "STATE_"),
                    LocalTime(credential.issued_at()), credential.issued_by(),
                    credential.has_expires_at() ? LocalTime(credential.expires_at()) : "never",
                    credential.note()});
  }
  for (std::vector<std::string>& row : rows) {
    if (tokens) row.erase(row.begin() + 1, row.begin() + 3);
  }
  return FormatTable(std::move(rows));
}

class UserAdd : public Command {
 public:
  void Declare(Flags& flags, Context& context) override {
    flags.Text("USER", "NAME", "The Unix user whom the holder's ranks run as", user_).required =
        true;
    flags.Switch("--admin", "Let the holder do everything, to anyone's jobs", admin_);
    flags.Text("--out", "FILE", "Where to write the credential (default: USER.yaml)", path_);
    DeclareTerms(flags, "never, as long as it is used", request_);
    context.DeclareFormat(flags);
  }

  absl::StatusOr<int> Run(Context& context) override {
    RETURN_IF_ERROR(ConnectToCluster(context));
    if (path_.empty()) path_ = user_ + ".yaml";
    // First, so that no credential is issued that cannot be saved.
    const absl::StatusOr<Fd> file = OpenFile(path_, O_WRONLY | O_CREAT | O_EXCL);
    if (!file.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat(file.status().message(), "; choose another file with --out"));
    }
    absl::Cleanup remove = [this] { unlink(path_.c_str()); };

    Credentials credentials = context.session.credentials();
    ASSIGN_OR_RETURN(credentials.own.private_key, GeneratePrivateKey());
    ASSIGN_OR_RETURN(*request_.mutable_public_key_pem(), PublicKeyOf(credentials.own.private_key));
    request_.set_kind(admin_ ? Credential::KIND_ADMIN : Credential::KIND_USER);
    request_.set_user(Printable(user_));
    ASSIGN_OR_RETURN(const v1::IssueResponse issued, context.session.Call(rpc::kIssue, request_));
    credentials.own.certificate = issued.certificate_pem();
    RETURN_IF_ERROR(WithContext(WriteAll(file->get(), FormatCredentials(credentials)), path_));
    std::move(remove).Cancel();
    Say("wrote ", path_, "; give it to ", user_, " alone, as ~/.config/coord/config.yaml");
    return context.Report(issued.credential(), [&] { return issued.credential().id() + "\n"; });
  }

 private:
  std::string user_;
  std::string path_;
  bool admin_ = false;
  v1::IssueRequest request_;
};

class TokenCreate : public Command {
 public:
  void Declare(Flags& flags, Context& context) override {
    request_.set_kind(Credential::KIND_TOKEN);
    *request_.mutable_ends_after() = ToProto(absl::Hours(24));
    DeclareTerms(flags, "24h", request_);
    context.DeclareFormat(flags);
  }

  absl::StatusOr<int> Run(Context& context) override {
    RETURN_IF_ERROR(ConnectToCluster(context));
    ASSIGN_OR_RETURN(const v1::IssueResponse issued, context.session.Call(rpc::kIssue, request_));
    const Credential& token = issued.credential();
    Say("token ", token.id(), " is shown only now, and works until ",
        token.has_ends_at() ? LocalTime(token.ends_at()) : "it is revoked");
    return context.Report(issued, [&] { return issued.token() + "\n"; });
  }

 private:
  v1::IssueRequest request_;
};

class List : public Command {
 public:
  explicit List(bool tokens) { request_.set_tokens(tokens); }

  void Declare(Flags& flags, Context& context) override { context.DeclareFormat(flags); }

  absl::StatusOr<int> Run(Context& context) override {
    RETURN_IF_ERROR(ConnectToCluster(context));
    ASSIGN_OR_RETURN(const v1::CredentialList list,
                     context.session.Call(rpc::kListCredentials, request_));
    return context.Report(list, [&] { return Describe(list, request_.tokens()); });
  }

 private:
  v1::ListCredentialsRequest request_;
};

class Revoke : public Command {
 public:
  explicit Revoke(bool tokens) : tokens_(tokens) {}

  void Declare(Flags& flags, Context& context) override {
    flags
        .Text(tokens_ ? "TOKEN" : "USER", tokens_ ? "ID" : "NAME|ID",
              tokens_ ? "Its id, as coordctl token list shows it"
                      : "A user, for all their credentials, or the id of one",
              subject_)
        .required = true;
    context.DeclareFormat(flags);
  }

  absl::StatusOr<int> Run(Context& context) override {
    RETURN_IF_ERROR(ConnectToCluster(context));
    v1::RevokeRequest request;
    request.set_tokens(tokens_);
    request.set_user_or_id(Printable(subject_));
    ASSIGN_OR_RETURN(const v1::CredentialList revoked, context.session.Call(rpc::kRevoke, request));
    if (revoked.credentials().empty()) {
      Say(subject_, " had been revoked already");
    } else {
      Say(tokens_ ? "nodes that have joined with it stay; see coordctl nodes"
                  : "jobs that have been launched go on; see coordctl jobs");
    }
    return context.Report(revoked, [&] { return Describe(revoked, tokens_); });
  }

 private:
  const bool tokens_;
  std::string subject_;
};

}  // namespace

std::unique_ptr<Command> MakeUserAdd() { return std::make_unique<UserAdd>(); }
std::unique_ptr<Command> MakeUserList() { return std::make_unique<List>(/*tokens=*/false); }
std::unique_ptr<Command> MakeUserRevoke() { return std::make_unique<Revoke>(/*tokens=*/false); }
std::unique_ptr<Command> MakeTokenCreate() { return std::make_unique<TokenCreate>(); }
std::unique_ptr<Command> MakeTokenList() { return std::make_unique<List>(/*tokens=*/true); }
std::unique_ptr<Command> MakeTokenRevoke() { return std::make_unique<Revoke>(/*tokens=*/true); }

}  // namespace coord::cli
