// The CUDA kernels. NVRTC compiles this file for a card, and stand-in.cc includes it to run on the host. BFLOAT16 says
// which 16-bit type they use. NVRTC has no standard headers, so nothing here may need one.
//
// A kernel is a struct of its arguments, with `run` for one thread. launcher.cc fills it in order: the arrays that are
// read, written and updated, then the integers, then the floats. Every sum has an order that the shapes alone decide.
#include "first-block.cuh"
#include "norm.cuh"
#include "pointwise.cuh"
#include "updates.cuh"

// With the most threads that a block may have.
KERNEL(WindowMoments, 128)
KERNEL(FoldNorm, 128)
KERNEL(WindowGelu, 128)
KERNEL(WindowGeluBackward, 128)
KERNEL(FoldNormBackward, 352)
KERNEL(Norm, 1024)
KERNEL(NormBackward, 1024)
KERNEL(UnitRows, 256)
KERNEL(Sum, 256)
KERNEL(Gelu, 256)
KERNEL(BranchBackward, 256)
KERNEL(JoinColumns, 256)
KERNEL(AddPartialSums, 256)
KERNEL(AddTaps, 256)
KERNEL(Adam, 256)
