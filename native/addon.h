// What the parts of the binding share. All of it runs on the JavaScript thread.
#pragma once
#include <ATen/core/Tensor.h>
#include <napi.h>

namespace hubert {

// JavaScript holds a tensor by number. Numbers are never reused, so a stale one is an error, not a crash.
int64_t hold(at::Tensor tensor);
const at::Tensor& held(int64_t id);
inline const at::Tensor& held(const Napi::Value& id) { return held(id.As<Napi::Number>().Int64Value()); }

// The JavaScript error for the C++ exception being handled.
Napi::Error currentError(Napi::Env env);

// Exports a function whose C++ exceptions become JavaScript errors.
void define(Napi::Object exports, const char* name, Napi::Value (*function)(const Napi::CallbackInfo&));

// From now on, the memory of freed CPU tensors is kept for the next ones.
void keepFreedTensors();

void defineTensors(Napi::Object exports);
void defineOperators(Napi::Object exports);
void defineCollectives(Napi::Object exports);

}  // namespace hubert
