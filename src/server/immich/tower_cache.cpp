#include "server/immich/tower_cache.h"

#include <fmt/format.h>

#include "os/os.h"

namespace percepta::server {
namespace {

/// Immich uses one model, but two are in use for a moment when its administrator changes that.
constexpr size_t kMostTowers = 4;
constexpr std::chrono::milliseconds kBetweenPolls(50);

}  // namespace

std::string TowerCache::Tower::name() const {
  return fmt::format("the {} encoder of {}", modality == PERCEPTA_TEXT ? "text" : "image", model);
}

bool TowerCache::Tower::is_idle() const {
  return users == 0 && encoder.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

TowerCache::TowerCache(const Settings& settings, Options options)
    : settings_(settings), options_(std::move(options)) {
  options_.named["pool"] = options_.named["normalize"] = "true";
  os::return_free_memory();
}

TowerCache::~TowerCache() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  has_changed_.notify_all();
  sweeper_.join();
}

Encoder TowerCache::load(Tower& tower) const try {
  const Stopwatch loading;
  Encoder encoder("immich:" + tower.model, options_);
  // The tokenizer is read on this thread while the encoder's own threads read the weights.
  std::future<void> weights = std::async(std::launch::async, [&] { encoder.load(tower.modality); });
  if (tower.modality == PERCEPTA_TEXT) encoder.plan_text("");
  weights.get();
  settings_.log(fmt::format("loaded {} in {:.1f} s", tower.name(), loading.seconds()));
  return encoder;
} catch (const Error& error) {
  // A repository that cannot be used stays so, and its failure is kept as a tower would be.
  tower.has_failed = error.status() != PERCEPTA_ERROR_MODEL;
  settings_.log(fmt::format("cannot load {}: {}", tower.name(), error.what()));
  throw;
} catch (...) {
  tower.has_failed = true;
  throw;
}

TowerCache::Tower* TowerCache::find_or_start(const std::string& model, percepta_modality modality) {
  for (Tower& tower : towers_) {
    if (tower.model == model && tower.modality == modality && !tower.has_failed) return &tower;
  }
  if (towers_.size() == kMostTowers) return nullptr;
  std::list<Tower> fresh(1);
  Tower& tower = fresh.front();
  tower.model = model;
  tower.modality = modality;
  tower.encoder = std::async(std::launch::async, [this, &tower] { return load(tower); });
  towers_.splice(towers_.end(), fresh);
  return &tower;
}

std::shared_ptr<const Encoder> TowerCache::use(const std::string& model, percepta_modality modality,
                                               const Request& request) {
  std::unique_lock lock(mutex_);
  Tower* tower = nullptr;
  while ((tower = find_or_start(model, modality)) == nullptr) {
    ++waiting_for_room_;
    has_changed_.notify_all();
    has_changed_.wait_for(lock, kBetweenPolls);
    --waiting_for_room_;
    request.require_client();
  }
  ++tower->users;
  const std::shared_future<Encoder> encoder = tower->encoder;
  lock.unlock();
  const std::shared_ptr<Tower> held(tower, [this](Tower* used) {
    const std::scoped_lock release(mutex_);
    --used->users;
    used->since_use = {};
  });
  while (encoder.wait_for(kBetweenPolls) != std::future_status::ready) request.require_client();
  return {held, &encoder.get()};
}

void TowerCache::free_idle_towers() {
  constexpr std::chrono::milliseconds kBetweenSweeps(250);
  std::unique_lock lock(mutex_);
  while (!is_stopping_) {
    has_changed_.wait_for(lock, kBetweenSweeps);
    towers_.remove_if([](const Tower& tower) { return tower.is_idle() && tower.has_failed; });
    Tower* idlest = nullptr;
    for (Tower& tower : towers_) {
      if (!tower.is_idle()) {
        tower.since_use = {};
      } else if (idlest == nullptr || tower.since_use.seconds() > idlest->since_use.seconds()) {
        idlest = &tower;
      }
    }
    const bool needs_room = waiting_for_room_ > 0 && towers_.size() == kMostTowers;
    if (idlest == nullptr || (!needs_room && idlest->since_use.seconds() < settings_.idle_timeout))
      continue;
    const std::string name = idlest->name();
    towers_.remove_if([&](const Tower& tower) { return &tower == idlest; });
    os::return_free_memory();
    settings_.log("freed " + name);
  }
}

}  // namespace percepta::server
