// Loading modules, and checking and queueing launches.
#include "driver.h"

#include <dlfcn.h>
#include <elf.h>

#include <filesystem>
#include <fstream>

namespace gpusim {

// bin/nvcc appends the PTX to the cubin that it writes.
const char *ptx_of(const char *image) {
    if (memcmp(image, ELFMAG, SELFMAG)) return strstr(image, ".version") ? image : nullptr;
    auto *elf = (const Elf64_Ehdr *)image;
    const char *end = image + std::max(elf->e_shoff + elf->e_shnum * elf->e_shentsize,
                                       elf->e_phoff + elf->e_phnum * elf->e_phentsize);
    return strncmp(end, "GPUSIM", 6) ? nullptr : end + 6;
}

}  // namespace gpusim

using namespace gpusim;

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    CURRENT;
    const char *ptx = ptx_of((const char *)image);
    if (!ptx)
        return fprintf(stderr, "gpusim: this image was not compiled by gpusim's nvcc\n"),
               CUDA_ERROR_INVALID_IMAGE;
    std::string library = std::string(getenv("GPUSIM_MODULES")) + "/" +
                          std::to_string(std::hash<std::string>{}(ptx)) + ".so";
    if (access(library.c_str(), R_OK)) {
        std::string source = library + "." + std::to_string(getpid()) + ".ptx";
        std::ofstream(source) << ptx;
        std::string translate = "\"$GPUSIM_PYTHON\" -E -S \"$GPUSIM_HOME/ptx2c.py\"";
        if (system((translate + " '" + source + "' '" + library + "'").c_str()))
            return CUDA_ERROR_INVALID_IMAGE;
        unlink(source.c_str());
    }
    static int loads;  // each load gets its own __device__ variables, and so its own file
    std::string own = library + "." + std::to_string(getpid()) + "." + std::to_string(loads++);
    std::error_code ignored;  // dlopen reports it
    std::filesystem::copy_file(library, own, ignored);
    void *handle = dlopen(own.c_str(), RTLD_NOW);
    unlink(own.c_str());
    if (!handle) return fprintf(stderr, "gpusim: %s\n", dlerror()), CUDA_ERROR_INVALID_IMAGE;
    *module = new CUmod_st{(Kernel *)dlsym(handle, "kernels"), (Symbol *)dlsym(handle, "symbols"),
                           current()};
    OK;
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned n, CUjit_option *options,
                            void **values) {
    for (unsigned i = 0; i < n; i++)
        if (options[i] == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES ||
            options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
            values[i] = nullptr;
    return cuModuleLoadData(module, image);
}

CUresult cuModuleUnload(CUmodule module) {
    READY;
    delete module;
    OK;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    CURRENT;
    for (const Kernel *k = module->kernels; k->name; k++)
        if (!strcmp(k->name, name)) {
            *function = new CUfunc_st{*k, module->device};
            OK;
        }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *n, CUmodule module, const char *name) {
    CURRENT;
    for (const Symbol *s = module->symbols; s->name; s++)
        if (!strcmp(s->name, name)) {
            *address = (CUdeviceptr)s->address;
            *n = s->bytes;
            OK;
        }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction f) {
    *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? f->max_threads
             : attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES   ? f->shared_end - SHARED_START
             : attribute == CU_FUNC_ATTRIBUTE_NUM_REGS            ? 32
                                                                  : 0;
    OK;
}

CUresult cuFuncSetAttribute(CUfunction f, CUfunction_attribute attribute, int value) {
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) OK;
    if (value < 0 || f->shared_end - SHARED_START + value > 232448) return CUDA_ERROR_INVALID_VALUE;
    f->dynamic_limit = value;
    OK;
}

CUresult cuFuncSetCacheConfig(CUfunction, CUfunc_cache) { OK; }

CUresult cuFuncSetBlockShape(CUfunction, int, int, int) { OK; }

CUresult cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned dynamic, CUstream stream,
                        void **arguments, void **extra) {
    ON(stream);
    if (f->device != current() || resolve(stream)->device != current())
        return CUDA_ERROR_INVALID_HANDLE;
    uint64_t threads = uint64_t(bx) * by * bz,
             *ends = setting("GPUSIM_RACES", 0) ? no_ends : memories[current()].ends;
    if (!gx || !gy || !gz || gx > INT32_MAX || gy > 65535 || gz > 65535 || !threads ||
        threads > f->max_threads || bz > 64 || dynamic > f->dynamic_limit)
        return CUDA_ERROR_INVALID_VALUE;
    std::string params(f->param_bytes, 0);
    if (extra) {
        size_t given = *(size_t *)extra[3];
        if (given != f->param_bytes) {
            fprintf(stderr, "gpusim: %s takes %u bytes of arguments and was given %zu\n", f->name,
                    f->param_bytes, given);
            return CUDA_ERROR_INVALID_VALUE;
        }
        params.assign((char *)extra[1], given);
    } else {
        for (const uint32_t *p = f->param_layout; p[1]; p += 2)
            memcpy(&params[p[0]], *arguments++, p[1]);
    }
    Block shape{
        {},      {bx, by, bz}, {gx, gy, gz}, nullptr, nullptr,        f->shared_end + dynamic,
        dynamic, device_base,  ends,         backing, checked_access, fault};
    std::string trace_path = getenv("GPUSIM_TRACE") ?: "";
    uint64_t last_blocks = setting("GPUSIM_LAST_BLOCKS", 0);
    enqueue(stream, [=] { run_launch(f, shape, params, trace_path, last_blocks); });
    OK;
}
