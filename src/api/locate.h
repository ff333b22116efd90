#pragma once

#include <functional>
#include <string>

#include "formats/model.h"
#include "io/hub.h"

namespace percepta::api {

/// Opens the file, folder or hub repository of that name, and gives it to `use`, during which
/// further files are fetched as they are needed. What exists locally comes first.
void with_model(const std::string& name, const io::DownloadObserver& observer, const Log& log,
                const std::function<void(const formats::Model&)>& use);

}  // namespace percepta::api
