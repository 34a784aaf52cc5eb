/* The C API: a periodic three-point blur, on the host and, if there is one, on the GPU. Both give the same bits. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <tiletune/tiletune.h>

enum { CELLS = 4096, BYTES = CELLS * sizeof(float) };

/* Your own program would call the CUDA runtime. Opening the driver lets this one build without a toolkit. */
struct Driver {
  int (*init)(unsigned);
  int (*retain_context)(void**, int);
  int (*set_context)(void*);
  int (*allocate)(void**, size_t);
  int (*upload)(void*, const void*, size_t);
  int (*download)(void*, const void*, size_t);
};

static int open_gpu(struct Driver* driver) {
  void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  void* context = NULL;
  if (library == NULL) return 0;
  *(void**)&driver->init = dlsym(library, "cuInit");
  *(void**)&driver->retain_context = dlsym(library, "cuDevicePrimaryCtxRetain");
  *(void**)&driver->set_context = dlsym(library, "cuCtxSetCurrent");
  *(void**)&driver->allocate = dlsym(library, "cuMemAlloc_v2");
  *(void**)&driver->upload = dlsym(library, "cuMemcpyHtoD_v2");
  *(void**)&driver->download = dlsym(library, "cuMemcpyDtoH_v2");
  return driver->init(0) == 0 && driver->retain_context(&context, 0) == 0 && driver->set_context(context) == 0;
}

static void require(int holds, const char* otherwise) {
  if (holds) return;
  fprintf(stderr, "error: %s\n", otherwise);
  exit(EXIT_FAILURE);
}

static void check(tiletune_status status) { require(status == TILETUNE_OK, tiletune_last_error()); }

static tiletune_stencil_arguments arguments_for(tiletune_field* field) {
  tiletune_stencil_arguments arguments = tiletune_default_stencil_arguments();
  arguments.fields = field;
  arguments.field_count = 1;
  return arguments;
}

static void blur_on_gpu(const struct Driver* driver, const tiletune_stencil* blur, float* values) {
  tiletune_field u = {.name = "u"};
  require(driver->allocate(&u.current, BYTES) == 0 && driver->allocate(&u.spare, BYTES) == 0, "no device memory");
  require(driver->upload(u.current, values, BYTES) == 0, "the copy to the GPU failed");

  tiletune_tuner* tuner = NULL;
  tiletune_kernel* kernel = NULL;
  const tiletune_stencil_arguments arguments = arguments_for(&u);
  check(tiletune_tuner_create(NULL, &tuner));
  check(tiletune_best_stencil(tuner, blur, NULL, &kernel));
  check(tiletune_launch_stencil(kernel, &arguments, NULL));
  require(driver->download(values, u.current, BYTES) == 0, "the copy from the GPU failed");
  tiletune_kernel_destroy(kernel);
  tiletune_tuner_destroy(tuner);
}

int main(void) {
  tiletune_stencil blur = tiletune_default_stencil();
  blur.update = "u.next = (u[-1] + 2*u + u[1]) / 4";
  blur.rank = 1;
  blur.shape[0] = CELLS;
  blur.boundary[0] = TILETUNE_BOUNDARY_PERIODIC;
  blur.steps = 5;

  static _Alignas(16) float start[CELLS] = {1024}, spare[CELLS], for_gpu[CELLS] = {1024};
  tiletune_field u = {.name = "u", .current = start, .spare = spare};
  const tiletune_stencil_arguments arguments = arguments_for(&u);
  check(tiletune_evaluate(&blur, &arguments));
  const float* const expected = u.current;
  printf("tiletune %s, host: %g %g %g\n", tiletune_version(), expected[CELLS - 1], expected[0], expected[1]);

  struct Driver driver;
  if (!open_gpu(&driver)) return EXIT_SUCCESS;
  blur_on_gpu(&driver, &blur, for_gpu);
  for (int i = 0; i < CELLS; ++i) require(for_gpu[i] == expected[i], "the GPU and the host disagree");
  puts("the GPU agrees");
  return EXIT_SUCCESS;
}
