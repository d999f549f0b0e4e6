/* jobs.h: Tracks the jobs that the MCP server has started, and the requests that wait for them.
 * Each job is followed all the time, so its output is at hand when a request wants it. */
#pragma once
#include "clients/mcp/request.h"

/* These three answer the request, now or later. */

/* `fields` are those of a Job. Unless it is a background job, the answer comes at its end.
 * Cancelling the request cancels the job. */
void mcp_job_start(struct mcp_request *request, json_t *fields);

/* Answers at the job's end, or after `wait_ms`. Cancelling the request leaves the job running. */
void mcp_job_poll(struct mcp_request *request, const char *job_id, int64_t wait_ms);

/* Cancels the job, and answers at its end. */
void mcp_job_cancel(struct mcp_request *request, const char *job_id);

/* Asks for all of them to be ended. */
void mcp_jobs_cancel(struct mcp_server *server);

bool mcp_jobs_have_ended(const struct mcp_server *server);

/* No request may be waiting. */
void mcp_jobs_free(struct mcp_server *server);
