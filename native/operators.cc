// One generic call that reaches every operator of the dispatcher, converting arguments by the operator's schema.
#include <ATen/core/dispatch/Dispatcher.h>

#include "addon.h"

namespace hubert {
namespace {

std::vector<c10::OperatorHandle> operators;

c10::IValue fromJs(const Napi::Value& value, const c10::TypePtr& type) {
  switch (type->kind()) {
    case c10::TypeKind::OptionalType:
      if (value.IsNull() || value.IsUndefined()) return {};
      return fromJs(value, type->expectRef<c10::OptionalType>().getElementType());
    case c10::TypeKind::TensorType:
      return held(value);
    case c10::TypeKind::IntType:
    case c10::TypeKind::SymIntType:
      return value.As<Napi::Number>().Int64Value();
    case c10::TypeKind::FloatType:
      return value.As<Napi::Number>().DoubleValue();
    case c10::TypeKind::BoolType:
      return value.As<Napi::Boolean>().Value();
    case c10::TypeKind::NumberType: {
      // Integer tensors refuse a floating-point scalar, so a whole number goes as an integer.
      const double number = value.As<Napi::Number>().DoubleValue();
      if (std::abs(number) < 1e15 && number == std::floor(number)) return static_cast<int64_t>(number);
      return number;
    }
    case c10::TypeKind::StringType:
      return value.As<Napi::String>().Utf8Value();
    case c10::TypeKind::DeviceObjType:
      return c10::Device(value.As<Napi::String>().Utf8Value());
    case c10::TypeKind::ListType: {
      const auto items = value.As<Napi::Array>();
      const auto& itemType = type->expectRef<c10::ListType>().getElementType();
      c10::impl::GenericList list(itemType);
      for (uint32_t i = 0; i < items.Length(); i++) list.push_back(fromJs(items[i], itemType));
      return list;
    }
    default:
      TORCH_CHECK(false, "An argument of type ", type->str(), " cannot come from JavaScript.");
  }
}

// Tensors go by number, so any other result goes as a string.
void appendResult(Napi::Array results, const c10::IValue& value) {
  if (value.isTensorList()) {
    for (const auto& item : value.toListRef()) appendResult(results, item);
  } else if (value.isTensor()) {
    results[results.Length()] = hold(results.Env(), value.toTensor());
  } else {
    results[results.Length()] = Napi::String::New(results.Env(), c10::str(value));
  }
}

// findOperator(name, overload) → { index, parameters, onCuda }
Napi::Value findOperator(const Napi::CallbackInfo& info) {
  const std::string name = info[0].As<Napi::String>(), overload = info[1].As<Napi::String>();
  const auto handle = c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), overload.c_str());
  auto parameters = Napi::Array::New(info.Env());
  for (const auto& argument : handle.schema().arguments()) parameters[parameters.Length()] = argument.name();
  auto result = Napi::Object::New(info.Env());
  result["index"] = static_cast<double>(operators.size());
  result["parameters"] = parameters;
  result["onCuda"] = handle.hasKernelForDispatchKey(c10::DispatchKey::CUDA);
  operators.push_back(handle);
  return result;
}

// call(index, arguments) → the results in one flat array. An undefined argument takes its default.
Napi::Value call(const Napi::CallbackInfo& info) {
  const auto& handle = operators.at(info[0].As<Napi::Number>().Uint32Value());
  const auto values = info[1].As<Napi::Array>();
  const auto& parameters = handle.schema().arguments();
  TORCH_CHECK(values.Length() <= parameters.size(), "Too many arguments for ", handle.schema());

  torch::jit::Stack stack;
  stack.reserve(parameters.size());
  for (uint32_t i = 0; i < parameters.size(); i++) {
    const Napi::Value value = values[i];
    const auto& parameter = parameters[i];
    try {
      const bool useDefault = value.IsUndefined() && parameter.default_value();
      stack.push_back(useDefault ? *parameter.default_value() : fromJs(value, parameter.type()));
    } catch (const Napi::Error& error) {
      TORCH_CHECK(false, error.Message(), " for '", parameter.name(), "' in ", handle.schema());
    }
  }
  handle.callBoxed(stack);

  auto results = Napi::Array::New(info.Env());
  for (const auto& value : stack) appendResult(results, value);
  return results;
}

}  // namespace

void defineOperators(Napi::Object exports) {
  define(exports, "findOperator", findOperator);
  define(exports, "call", call);
}

}  // namespace hubert
