// The platformer's level generation and physics.
//
// Positions and velocities are integers, in units of a quarter of a cell, with y upward. A position
// is that of an object's lower left corner.

#ifndef DAGGERFLEET_WORKER_TASKS_PLATFORMER_LEVEL_H_
#define DAGGERFLEET_WORKER_TASKS_PLATFORMER_LEVEL_H_

#include <array>
#include <cstdint>
#include <vector>

namespace daggerfleet::platformer {

// The content of a cell. Every type but kEmpty is one feature of the observation.
enum CellType : uint8_t {
  // The types from kGrass to kBrick are solid.
  kGrass,
  kSoil,
  kPipe,
  kStair,
  kBrick,
  kSpike,
  kPit,
  kBush,
  kCloud,
  kFlag,
  // Enemies, by direction of movement.
  kWalkerLeft,
  kWalkerRight,
  kFlierUp,
  kFlierDown,
  kEmpty,
};
inline constexpr int kFeaturesPerCell = kEmpty;

struct Buttons {
  bool left = false;
  bool right = false;
  bool jump = false;
  bool speed = false;
};

struct Player {
  int x = 0;
  int y = 0;
  int velocity_x = 0;
  int velocity_y = 0;
  bool is_jump_held = false;  // The button must be released between jumps.
  int step_count = 0;         // Determines the enemies' positions.
};

// One cell in size.
struct Enemy {
  int x;
  int y;
  CellType type;
};

// Immutable: everything that changes during an episode is in Player.
class Level {
 public:
  static constexpr int kCellSize = 4;
  static constexpr int kColumnCount = 200;
  static constexpr int kRowCount = 16;
  static constexpr int kGoalX = (kColumnCount - 8) * kCellSize;
  static constexpr int kPlayerWidth = 3;
  static constexpr int kJumpSpeed = 5;
  static constexpr int kMaxFallSpeed = 4;

  explicit Level(int64_t seed);

  static Player GetInitialPlayer();
  Player Step(Player player, Buttons buttons) const;
  bool IsOnGround(const Player& player) const;
  // Returns whether the player is in a pit, on a spike or touching an enemy, or is within a
  // horizontal distance of `margin` from one.
  bool TouchesHazard(const Player& player, int margin = 0) const;

  // Returns kEmpty outside the level. Enemies are not included.
  CellType GetCell(int column, int row) const;
  // Returns the enemies within a horizontal distance of `max_distance` from the player.
  std::vector<Enemy> FindEnemies(const Player& player, int max_distance) const;

 private:
  // The path of an enemy, which moves away from (x, y) and back at one unit per step.
  struct Patrol {
    int x;
    int y;
    int phase;
    bool is_vertical;

    Enemy GetEnemy(int step_count) const;
  };

  // Returns whether the box [left, right) x [y, y + kCellSize) overlaps a cell whose type is in
  // [first_type, last_type].
  bool OverlapsCell(int left, int right, int y, CellType first_type, CellType last_type) const;
  bool IsBlocked(int x, int y) const {
    return OverlapsCell(x, x + kPlayerWidth, y, kGrass, kBrick);
  }

  std::vector<std::array<CellType, kRowCount>> columns_;
  std::vector<Patrol> patrols_;  // Sorted by x.
};

}  // namespace daggerfleet::platformer

#endif  // DAGGERFLEET_WORKER_TASKS_PLATFORMER_LEVEL_H_
