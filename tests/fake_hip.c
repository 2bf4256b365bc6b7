/* A HIP with one device, which runs verify's kernel on the CPU. Each function checks what it is given. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static const char code[64] = {0x7f, 'E', 'L', 'F', [16] = 3, [18] = (char)224};
static int handle;

int hipGetDeviceCount(int *count) { *count = DEVICES; return DEVICES ? 0 : 100; }
int hiprtcCreateProgram(void **program, const char *source) { *program = &handle; return !strstr(source, "triple"); }
int hiprtcCompileProgram(void *program) { return CRASHES ? raise(SIGSEGV) : program != &handle; }
int hiprtcGetCodeSize(void *program, size_t *size) { *size = sizeof code; return program != &handle; }
int hiprtcGetCode(void *program, char *into) { memcpy(into, code, sizeof code); return program != &handle; }
int hipModuleLoadData(void **module, const void *data) { *module = &handle; return memcmp(data, code, sizeof code); }
int hipModuleGetFunction(void **function, void *module, const char *name) { *function = module; return strcmp(name, "triple"); }
int hipMalloc(void **memory, size_t size) { return !(*memory = malloc(size)); }
int hipMemcpy(void *to, const void *from, size_t size, int kind) { memcpy(to, from, size); return kind < 1 || kind > 2; }
int hipDeviceSynchronize(void) { return 0; }

int hipModuleLaunchKernel(void *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                          unsigned shared, void *stream, void **arguments, void **extra) {
    if (function != &handle || gx * gy * gz * by * bz != 1 || shared || stream || extra) return 1;
    for (int *x = *(int **)arguments[0]; bx--; x++) *x = FACTOR * *x + 1;
    return 0;
}
