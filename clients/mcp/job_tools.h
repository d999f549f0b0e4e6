/* job_tools.h: the tools that start jobs, and those that follow and end the long ones. */
#pragma once
#include "clients/mcp/tools.h"

extern const struct mcp_tool mcp_run_command, mcp_run_program, mcp_run_code;
extern const struct mcp_tool mcp_poll_job, mcp_cancel_job;
