// The kernels are those of core/frame, on this back end's lanes.
#include "cuda/lanes.h"
// They must come second.
#include "core/frame/layers.h"
#include "core/frame/surface.h"
#include "core/frame/survey.h"
