#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

static PyObject *runtime_version(PyObject *module, PyObject *unused) {
    int version;
    hipError_t status = hipRuntimeGetVersion(&version);
    if (status != hipSuccess)
        return PyErr_Format(PyExc_RuntimeError, "hipRuntimeGetVersion: %s", hipGetErrorName(status));
    return PyLong_FromLong(version);
}

static PyObject *raise_log(hiprtcProgram program, hiprtcResult status) {
    size_t size = 0;
    hiprtcGetProgramLogSize(program, &size);
    char *log = PyMem_Calloc(size + 1, 1);
    if (!log)
        return PyErr_NoMemory();
    hiprtcGetProgramLog(program, log);
    PyErr_Format(PyExc_RuntimeError, "%s\n%s", hiprtcGetErrorString(status), log);
    PyMem_Free(log);
    return NULL;
}

static PyObject *compile_kernel(PyObject *module, PyObject *arguments) {
    const char *source, *gpu;
    if (!PyArg_ParseTuple(arguments, "ss", &source, &gpu))
        return NULL;
    char target[128];
    snprintf(target, sizeof target, "--gpu-architecture=%s", gpu);
    const char *options[] = {target};

    hiprtcProgram program;
    hiprtcResult status = hiprtcCreateProgram(&program, source, "kernel.hip", 0, NULL, NULL);
    if (status != HIPRTC_SUCCESS)
        return PyErr_Format(PyExc_RuntimeError, "%s", hiprtcGetErrorString(status));
    size_t size = 0;
    status = hiprtcCompileProgram(program, 1, options);
    if (status == HIPRTC_SUCCESS)
        status = hiprtcGetCodeSize(program, &size);
    PyObject *code = status == HIPRTC_SUCCESS ? PyBytes_FromStringAndSize(NULL, size) : raise_log(program, status);
    if (code)
        hiprtcGetCode(program, PyBytes_AsString(code));
    hiprtcDestroyProgram(&program);
    return code;
}

static PyMethodDef methods[] = {
    {"runtime_version", runtime_version, METH_NOARGS, "HIP's version number."},
    {"compile_kernel", compile_kernel, METH_VARARGS, "compile_kernel(source, gpu): the code object, as bytes."},
    {NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", NULL, 0, methods};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&definition); }
