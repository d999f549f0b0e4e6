/* file_tools.h: Declares the MCP tools that each make one file call on the sandbox. */
#pragma once
#include "clients/mcp/tools.h"

extern const struct mcp_tool mcp_read_file, mcp_write_file, mcp_edit_file;
extern const struct mcp_tool mcp_list_dir, mcp_glob, mcp_grep;
