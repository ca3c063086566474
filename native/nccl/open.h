// NCCL's header needs CUDA's, so this one function is a module of its own, built only for runs on several GPUs.
#pragma once
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

extern "C" __attribute__((visibility("default"))) void hubertOpenNccl(const c10::intrusive_ptr<c10d::Store>& store,
                                                                      int rank, int size,
                                                                      std::chrono::milliseconds timeout,
                                                                      c10::intrusive_ptr<c10d::Backend>& backend);

using OpenNccl = decltype(&hubertOpenNccl);
