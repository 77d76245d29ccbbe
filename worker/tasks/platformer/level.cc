#include "daggerfleet/worker/tasks/platformer/level.h"

#include <algorithm>
#include <cstdlib>

#include "daggerfleet/core/util/random.h"

namespace daggerfleet::platformer {
namespace {

// In cells.
constexpr int kMinGroundHeight = 2;
constexpr int kInitialGroundHeight = 3;
constexpr int kMaxGroundHeight = 5;

constexpr int kPatrolLength = 3 * Level::kCellSize;

// A level is a random sequence of these, separated by flat ground.
enum class Segment : uint8_t {
  kPit,
  kPipe,
  kSpikes,
  kHeightChange,
  kStairs,
  kBricks,
  kWalker,
  kFlier,
};

}  // namespace

Level::Level(int64_t seed) {
  Random random(seed);
  const auto sample_inclusive = [&](int min, int max) {
    return min + static_cast<int>(random.UniformInt(max - min + 1));
  };
  int ground_height = kInitialGroundHeight;
  // Appends `count` columns of ground, each with `height` cells of `type` on top.
  const auto add_columns = [&](int count, CellType type = kEmpty, int height = 1) {
    for (int i = 0; i < count; ++i) {
      std::array<CellType, kRowCount>& column = columns_.emplace_back();
      column.fill(kEmpty);
      if (random.UniformInt(8) == 0) column[sample_inclusive(12, kRowCount - 1)] = kCloud;
      if (type == kPit) {
        std::fill_n(column.begin(), ground_height, kPit);
        continue;
      }
      std::fill_n(column.begin(), ground_height - 1, kSoil);
      column[ground_height - 1] = kGrass;
      const bool has_bush = type == kEmpty && random.UniformInt(10) == 0;
      std::fill_n(column.begin() + ground_height, height, has_bush ? kBush : type);
    }
  };

  add_columns(8);
  while (std::ssize(columns_) < kColumnCount - 24) {
    const auto segment =
        static_cast<Segment>(sample_inclusive(0, static_cast<int>(Segment::kFlier)));
    switch (segment) {
      case Segment::kPit:
        add_columns(sample_inclusive(2, 3), kPit);
        break;
      case Segment::kPipe:
        add_columns(2, kPipe, sample_inclusive(2, 3));
        break;
      case Segment::kSpikes:
        add_columns(sample_inclusive(1, 2), kSpike);
        break;
      case Segment::kHeightChange: {
        const int direction = random.UniformInt(2) == 0 ? 1 : -1;
        ground_height = std::clamp(ground_height + direction * sample_inclusive(1, 2),
                                   kMinGroundHeight, kMaxGroundHeight);
        break;
      }
      case Segment::kStairs:
        for (int height = 1; height <= 2; ++height) add_columns(2, kStair, height);
        break;
      case Segment::kBricks:
        add_columns(3);
        for (int i = 1; i <= 3; ++i) columns_[columns_.size() - i][ground_height + 5] = kBrick;
        break;
      case Segment::kWalker:
      case Segment::kFlier:
        patrols_.push_back({.x = static_cast<int>(columns_.size()) * kCellSize,
                            .y = ground_height * kCellSize,
                            .phase = sample_inclusive(0, 2 * kPatrolLength),
                            .is_vertical = segment == Segment::kFlier});
        add_columns(4);
        break;
    }
    add_columns(sample_inclusive(5, 9));
  }
  add_columns(kGoalX / kCellSize - static_cast<int>(columns_.size()));
  add_columns(1, kFlag, 5);
  add_columns(kColumnCount - static_cast<int>(columns_.size()));
}

Player Level::GetInitialPlayer() {
  return {.x = 2 * kCellSize, .y = kInitialGroundHeight * kCellSize};
}

CellType Level::GetCell(int column, int row) const {
  if (column < 0 || column >= kColumnCount || row < 0 || row >= kRowCount) return kEmpty;
  return columns_[column][row];
}

bool Level::OverlapsCell(int left, int right, int y, CellType first_type,
                         CellType last_type) const {
  for (int column = left / kCellSize; column <= (right - 1) / kCellSize; ++column) {
    for (const int row : {y / kCellSize, (y + kCellSize - 1) / kCellSize}) {
      const CellType type = GetCell(column, row);
      if (type >= first_type && type <= last_type) return true;
    }
  }
  return false;
}

bool Level::IsOnGround(const Player& player) const { return IsBlocked(player.x, player.y - 1); }

Player Level::Step(Player player, Buttons buttons) const {
  if (buttons.jump && !player.is_jump_held && IsOnGround(player)) player.velocity_y = kJumpSpeed;
  player.is_jump_held = buttons.jump;

  const int direction_x = (buttons.right ? 1 : 0) - (buttons.left ? 1 : 0);
  const int previous_x = player.x;
  for (int remaining_x = buttons.speed ? 2 : 1; remaining_x > 0; --remaining_x) {
    if (player.x + direction_x < 0 || IsBlocked(player.x + direction_x, player.y)) break;
    player.x += direction_x;
  }
  player.velocity_x = player.x - previous_x;

  const int direction_y = player.velocity_y > 0 ? 1 : -1;
  int remaining_y = std::abs(player.velocity_y);
  for (; remaining_y > 0 && !IsBlocked(player.x, player.y + direction_y); --remaining_y) {
    player.y += direction_y;
  }
  const bool has_stopped = remaining_y > 0 || IsOnGround(player);
  player.velocity_y = has_stopped ? 0 : std::max(player.velocity_y - 1, -kMaxFallSpeed);

  ++player.step_count;
  return player;
}

bool Level::TouchesHazard(const Player& player, int margin) const {
  const int left = player.x - margin;
  const int right = player.x + kPlayerWidth + margin;
  if (player.y < kCellSize || OverlapsCell(left, right, player.y, kSpike, kSpike)) return true;
  if (OverlapsCell(player.x, player.x + kPlayerWidth, player.y + 2, kPit, kPit)) return true;
  if (margin > 0 && OverlapsCell(right - 1, right, player.y - 1, kPit, kPit)) return true;
  const auto first_in_range =
      std::ranges::lower_bound(patrols_, left - kPatrolLength - kCellSize, {}, &Patrol::x);
  for (auto patrol = first_in_range; patrol != patrols_.end() && patrol->x < right; ++patrol) {
    const Enemy enemy = patrol->GetEnemy(player.step_count);
    if (enemy.x < right && enemy.x + kCellSize > left && std::abs(enemy.y - player.y) < kCellSize) {
      return true;
    }
  }
  return false;
}

Enemy Level::Patrol::GetEnemy(int step_count) const {
  const int cycle_step = (step_count + phase) % (2 * kPatrolLength);
  const bool is_outbound = cycle_step < kPatrolLength;
  const int displacement = is_outbound ? cycle_step : 2 * kPatrolLength - cycle_step;
  if (is_vertical) return {x, y + displacement, is_outbound ? kFlierUp : kFlierDown};
  return {x + displacement, y, is_outbound ? kWalkerRight : kWalkerLeft};
}

std::vector<Enemy> Level::FindEnemies(const Player& player, int max_distance) const {
  std::vector<Enemy> enemies;
  for (const Patrol& patrol : patrols_) {
    const Enemy enemy = patrol.GetEnemy(player.step_count);
    if (std::abs(enemy.x - player.x) <= max_distance) enemies.push_back(enemy);
  }
  return enemies;
}

}  // namespace daggerfleet::platformer
