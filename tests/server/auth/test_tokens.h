// Token fixtures for the tests of server/auth.

#ifndef DAGGERFLEET_TESTS_SERVER_AUTH_TEST_TOKENS_H_
#define DAGGERFLEET_TESTS_SERVER_AUTH_TEST_TOKENS_H_

#include <string>
#include <string_view>

#include "daggerfleet/core/util/credentials.h"
#include "daggerfleet/store/records.pb.h"

namespace daggerfleet {

// Returns the record of a token whose secret equals its name.
inline store::TokenRecord MakeTokenRecord(std::string_view name, v1::Token::Role role,
                                          std::string_view run_name = "") {
  store::TokenRecord record;
  record.set_hash(HashSecret(name));
  record.mutable_token()->set_name(name);
  record.mutable_token()->set_role(role);
  record.mutable_token()->set_run(run_name);
  return record;
}

}  // namespace daggerfleet

#endif  // DAGGERFLEET_TESTS_SERVER_AUTH_TEST_TOKENS_H_
