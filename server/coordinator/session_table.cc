#include "daggerfleet/server/coordinator/session_table.h"

#include <iterator>
#include <utility>

namespace daggerfleet {

void Session::Send(CommitGroup& group, v1::ServerMessage message) const {
  group.RunAfterCommit([target = connection, message = std::move(message)] mutable {
    target->Send(std::move(message));
  });
}

void Session::SendPolicy(CommitGroup& group, PolicyFile file, bool for_assignment) const {
  group.RunAfterCommit([target = connection, file = std::move(file), for_assignment] mutable {
    target->SendPolicy(std::move(file), for_assignment);
  });
}

void Session::Close(CommitGroup& group, absl::Status status) const {
  group.RunAfterCommit(
      [target = connection, status = std::move(status)] { target->Close(status); });
}

Session& SessionTable::Add(std::shared_ptr<WorkerConnection> connection, v1::Hello hello,
                           absl::Time now) {
  Session& session = sessions_.emplace_back(std::move(connection), std::move(hello), now);
  by_connection_.emplace(session.connection.get(), std::prev(sessions_.end()));
  by_stream_id_.emplace(session.hello.stream_id(), &session);
  if (session.hello.evaluates()) ++evaluator_count_;
  return session;
}

void SessionTable::Remove(const Session& session) {
  if (session.hello.evaluates()) --evaluator_count_;
  by_stream_id_.erase(session.hello.stream_id());
  sessions_.erase(by_connection_.extract(session.connection.get()).mapped());
}

void SessionTable::MoveToBack(const Session& session) {
  sessions_.splice(sessions_.end(), sessions_, by_connection_.at(session.connection.get()));
}

Session* SessionTable::FindByConnection(const WorkerConnection& connection) const {
  const auto entry = by_connection_.find(&connection);
  return entry == by_connection_.end() ? nullptr : &*entry->second;
}

Session* SessionTable::FindByStreamId(std::string_view stream_id) const {
  const auto entry = by_stream_id_.find(stream_id);
  return entry == by_stream_id_.end() ? nullptr : entry->second;
}

}  // namespace daggerfleet
