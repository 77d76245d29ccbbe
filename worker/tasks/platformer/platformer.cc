#include "daggerfleet/worker/tasks/platformer/platformer.h"

#include <algorithm>
#include <array>
#include <deque>

#include "daggerfleet/worker/tasks/common/supervisor.h"
#include "daggerfleet/worker/tasks/platformer/level.h"
#include "daggerfleet/worker/tasks/platformer/planner.h"

namespace daggerfleet {
namespace platformer {
namespace {

constexpr int kDefaultHorizon = 600;
constexpr int kCellSize = Level::kCellSize;
constexpr int kButtonCount = 4;

constexpr int kGridSize = 22;
constexpr int kFrameHistoryLength = 4;
constexpr int kActionHistoryLength = 6;
constexpr int kFeaturesPerFrame = kGridSize * kGridSize * kFeaturesPerCell;
constexpr int kPlayerFeatureCount = 24;
constexpr int kFeatureCount = kFrameHistoryLength * kFeaturesPerFrame +
                              kActionHistoryLength * kButtonCount + kPlayerFeatureCount;
static_assert(kFeatureCount == 27'152);
// A column has at most 10 non-empty cells, and a frame at most 6 enemies.
constexpr int kMaxActiveFeatures =
    kFrameHistoryLength * (kGridSize * 10 + 6) + kActionHistoryLength * kButtonCount + 8;

// Indexed by CellType.
constexpr std::array<Color, kFeaturesPerCell> kCellColors = {{
    {70, 160, 60},    // kGrass
    {130, 90, 50},    // kSoil
    {20, 120, 100},   // kPipe
    {170, 150, 110},  // kStair
    {180, 80, 50},    // kBrick
    {90, 90, 100},    // kSpike
    {30, 40, 80},     // kPit
    {130, 200, 130},  // kBush
    {255, 255, 255},  // kCloud
    {250, 210, 40},   // kFlag
    {120, 30, 120},   // kWalkerLeft
    {120, 30, 120},   // kWalkerRight
    {230, 120, 20},   // kFlierUp
    {230, 120, 20},   // kFlierDown
}};

class PlatformerEnvironment final : public Environment {
 public:
  explicit PlatformerEnvironment(int horizon) : horizon_(horizon) {}

  v1::Spaces spaces() const override {
    return MakeSpaces(observation_field_, MultiBinary(kButtonCount));
  }

  Observation Reset(int64_t seed) override {
    level_ = Level(seed);
    player_ = Level::GetInitialPlayer();
    frame_history_.assign(kFrameHistoryLength, EncodeFrame());
    action_history_.assign(kActionHistoryLength, {});
    return MakeObservation();
  }

  Transition Step(const Value& action) override {
    const std::span<const int8_t> pressed = action.As<int8_t>();
    const Buttons buttons{pressed[0] != 0, pressed[1] != 0, pressed[2] != 0, pressed[3] != 0};
    player_ = level_.Step(player_, buttons);
    frame_history_.pop_back();
    frame_history_.push_front(EncodeFrame());
    action_history_.pop_back();
    action_history_.push_front(buttons);
    const bool failed = level_.TouchesHazard(player_);
    const bool terminated = failed || player_.x >= Level::kGoalX;
    return {MakeObservation(),
            {.reward = static_cast<double>(player_.velocity_x) / kCellSize,
             .terminated = terminated,
             .truncated = player_.step_count >= horizon_ && !terminated,
             .failed = failed}};
  }

  std::map<std::string, double> Metrics() const override {
    return {{"distance", static_cast<double>(player_.x - Level::GetInitialPlayer().x) / kCellSize},
            {"finished", player_.x >= Level::kGoalX ? 1 : 0}};
  }

  Image Render() const override {
    constexpr int kPixelsPerUnit = 3;
    constexpr int kViewHalfWidth = 14 * kCellSize;
    Image image(2 * kViewHalfWidth * kPixelsPerUnit, Level::kRowCount * kCellSize * kPixelsPerUnit,
                {150, 200, 250});
    const auto draw_object = [&](int x, int y, int width, Color color) {
      const int left = (x - player_.x + kViewHalfWidth) * kPixelsPerUnit;
      image.FillRectangle(left, image.height - (y + kCellSize) * kPixelsPerUnit,
                          left + width * kPixelsPerUnit, image.height - y * kPixelsPerUnit, color);
    };
    const int last_column = (player_.x + kViewHalfWidth) / kCellSize;
    for (int column = (player_.x - kViewHalfWidth) / kCellSize; column <= last_column; ++column) {
      for (int row = 0; row < Level::kRowCount; ++row) {
        const CellType type = level_.GetCell(column, row);
        if (type == kEmpty) continue;
        draw_object(column * kCellSize, row * kCellSize, kCellSize, kCellColors.at(type));
      }
    }
    for (const Enemy& enemy : level_.FindEnemies(player_, kViewHalfWidth)) {
      draw_object(enemy.x, enemy.y, kCellSize, kCellColors.at(enemy.type));
    }
    draw_object(player_.x, player_.y, Level::kPlayerWidth, {220, 30, 30});
    return image;
  }

  Value ComputeExpertAction() const {
    const auto [left, right, jump, speed] = PlanAction(level_, player_);
    return Value{int8_t{left}, int8_t{right}, int8_t{jump}, int8_t{speed}};
  }

 private:
  // Returns the indices of the active features of the grid around the player.
  std::vector<int32_t> EncodeFrame() const {
    const int first_column = player_.x / kCellSize - kGridSize / 2;
    const int first_row = player_.y / kCellSize - kGridSize / 2;
    std::vector<int32_t> indices;
    const auto add_cell = [&](int column, int row, CellType type) {
      const bool is_in_grid = std::min(column, row) >= 0 && std::max(column, row) < kGridSize;
      if (is_in_grid && type != kEmpty) {
        indices.push_back((column * kGridSize + row) * kFeaturesPerCell + type);
      }
    };
    for (int column = 0; column < kGridSize; ++column) {
      for (int row = 0; row < kGridSize; ++row) {
        add_cell(column, row, level_.GetCell(first_column + column, first_row + row));
      }
    }
    for (const Enemy& enemy : level_.FindEnemies(player_, kGridSize * kCellSize)) {
      add_cell(enemy.x / kCellSize - first_column, enemy.y / kCellSize - first_row, enemy.type);
    }
    return indices;
  }

  Observation MakeObservation() const {
    std::vector<int32_t> indices;
    int offset = 0;
    for (const std::vector<int32_t>& frame : frame_history_) {
      for (const int32_t index : frame) indices.push_back(offset + index);
      offset += kFeaturesPerFrame;
    }
    // Appends `class_count` features, of which none is active if `value` is out of range.
    const auto add_one_hot = [&](int value, int class_count) {
      if (value >= 0 && value < class_count) indices.push_back(offset + value);
      offset += class_count;
    };
    const auto add_flag = [&](bool is_set) { add_one_hot(is_set ? 0 : -1, 1); };
    for (const auto& [left, right, jump, speed] : action_history_) {
      for (const bool is_pressed : {left, right, jump, speed}) add_flag(is_pressed);
    }
    const bool is_on_ground = level_.IsOnGround(player_);
    add_one_hot(player_.x % kCellSize, kCellSize);
    add_one_hot(player_.y % kCellSize, kCellSize);
    add_one_hot(player_.velocity_y + Level::kMaxFallSpeed,
                Level::kMaxFallSpeed + Level::kJumpSpeed);
    add_one_hot(player_.velocity_x + 2, 5);
    add_flag(is_on_ground);
    add_flag(is_on_ground && !player_.is_jump_held);
    return {SparseValue(observation_field_, indices)};
  }

  const v1::Field observation_field_ = SparseBinary(kFeatureCount, kMaxActiveFeatures);
  int horizon_;
  Level level_{0};
  Player player_;
  std::deque<std::vector<int32_t>> frame_history_;  // Newest first.
  std::deque<Buttons> action_history_;              // Newest first.
};

}  // namespace
}  // namespace platformer

absl::StatusOr<Actor> MakePlatformerActor(const v1::Config::Task& task) {
  auto game = std::make_unique<platformer::PlatformerEnvironment>(
      task.has_horizon() ? task.horizon() : platformer::kDefaultHorizon);
  auto expert = MakeSimulatedSupervisor(
      MakePrivilegedExpert([&game = *game] { return game.ComputeExpertAction(); }),
      game->spaces().action(), task,
      {.should_take_over = MakeDeviationCondition(0.5), .reaction_steps = 0, .agreement_steps = 3});
  return Actor{std::move(game), std::move(expert)};
}

ReportHooks GetPlatformerReportHooks() {
  return {
      .figure_specs = {{.name = "distance", .unit = "cells per episode"},
                       {.name = "finished", .unit = "fraction of episodes", .min = 0, .max = 1}}};
}

}  // namespace daggerfleet
