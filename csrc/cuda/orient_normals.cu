// The kernels are those of core/orient_normals.h, on this back end's grid.
#include "cuda/grid.h"
// It must come second.
#include "core/orient_normals.h"
