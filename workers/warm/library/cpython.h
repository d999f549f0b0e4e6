/* cpython.h: Declares the few functions of CPython that the capture library calls. They are the
 * same in every version from 3.8, so the build needs no Python headers. They are weak, so that
 * another program can load the library and be refused. Each `void *` is a PyObject or a null
 * pointer. */
#pragma once
#include <stdio.h>
#include <sys/types.h>

#define PY_FILE_INPUT 257
#define CPYTHON __attribute__((weak, visibility("default")))

extern CPYTHON void *PyExc_KeyboardInterrupt;

CPYTHON void *PySys_GetObject(const char *name);
CPYTHON int PySys_AddAuditHook(int (*hook)(const char *event, void *arguments, void *), void *);
CPYTHON void *PyImport_AddModule(const char *name);
CPYTHON void *PyImport_GetModuleDict(void);
CPYTHON void *PyModule_GetDict(void *module);
CPYTHON void *PyEval_GetGlobals(void);
CPYTHON void *PyDict_GetItemString(void *dict, const char *key);
CPYTHON void *PyObject_CallFunction(void *function, const char *format, ...);
CPYTHON void *PyBytes_FromStringAndSize(const char *bytes, ssize_t size);
CPYTHON char *PyBytes_AsString(void *bytes);
CPYTHON void *PyObject_Malloc(size_t size);
CPYTHON long PyLong_AsLong(void *number);
CPYTHON void *PyRun_StringFlags(const char *source, int start, void *globals, void *locals, void *);
CPYTHON int PyRun_SimpleFileExFlags(FILE *file, const char *name, int closes, void *flags);
CPYTHON void PyErr_Clear(void);
CPYTHON void PyErr_Print(void);
CPYTHON int Py_FinalizeEx(void);
CPYTHON void Py_Exit(int status);
