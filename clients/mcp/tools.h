/* tools.h: Describes the MCP tools as data, from which their schemas and the checks on their
 * arguments are made. */
#pragma once
#include "clients/mcp/request.h"

#define MCP_PARAMETER_TABLES_MAX 2
#define MCP_RIGHTS_MAX 4

enum mcp_type {
    MCP_TEXT,
    MCP_FLAG,
    MCP_COUNT,
    MCP_SECONDS,
    MCP_TEXT_LIST,
    MCP_TEXT_MAP,
};

/* A table of parameters ends with a zeroed entry. */
struct mcp_parameter {
    const char *name;
    enum mcp_type type;
    const char *description;
    bool is_required;
};

struct mcp_tool {
    const char *name;
    const char *description;
    const struct mcp_parameter *parameters[MCP_PARAMETER_TABLES_MAX];
    /* These are tool names from the policy. A role that may use any of them is offered this MCP
     * tool. */
    const char *rights[MCP_RIGHTS_MAX];
    bool is_read_only;
    /* Answers the request, at once or later. The arguments have been checked and hold no nulls. It
     * may change them, and they are valid until it returns. */
    void (*call)(struct mcp_request *request, json_t *arguments);
};

/* This lists the tools in the order of tools/list, and ends with NULL. */
extern const struct mcp_tool *const mcp_tools[];

/* Returns the tool's entry for tools/list, which the caller owns. */
json_t *mcp_tool_describe(const struct mcp_tool *tool);

/* Checks the request's arguments, and calls the tool. */
void mcp_tool_call(const struct mcp_tool *tool, struct mcp_request *request);
