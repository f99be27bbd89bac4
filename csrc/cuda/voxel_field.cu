// The kernels are those of core/voxel_field.h, on this back end's lanes.
#include "cuda/lanes.h"
// It must come second.
#include "core/voxel_field.h"
