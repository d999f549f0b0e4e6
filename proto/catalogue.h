/* catalogue.h: Lists every error that Sandgate reports. The manual's error page is generated from
 * this list.
 *
 * Each entry is X(NAME, code, category, retryable, message, resolution). In the texts, {target} is
 * the error's target. Other {names} take the remaining arguments of error_set, in the order in
 * which the names first appear. Codes never change, and several entries may share one code. */
#pragma once

#define CATEGORY_INVALID "invalid"
#define CATEGORY_UNAUTHENTICATED "unauthenticated"
#define CATEGORY_DENIED "denied"
#define CATEGORY_NOT_FOUND "not_found"
#define CATEGORY_CONFLICT "conflict"
#define CATEGORY_EXHAUSTED "exhausted"
#define CATEGORY_UNAVAILABLE "unavailable"
#define CATEGORY_PRECONDITION "precondition"
#define CATEGORY_INTERNAL "internal"

/* clang-format off */
#define ERROR_CATALOGUE(X) \
    X(AUTH_REQUIRED, "auth.required", UNAUTHENTICATED, false, \
      "The broker does not know who you are.", \
      "Get a token with 'sandgate token create' on its host, and pass it in SANDGATE_TOKEN or with --token-file.") \
    X(AUTH_INVALID_TOKEN, "auth.invalid_token", UNAUTHENTICATED, false, \
      "That token is unknown, expired or revoked.", \
      "Check that it was copied whole, or ask an administrator for a new one.") \
    X(LISTENER_TOKEN_MISSING, "auth.required", UNAUTHENTICATED, false,                              \
      "This listener acts as '{target}', and there is no valid token of that name.",                \
      "Ask its administrator to run: sandgate token create --name {target} --role ROLE")            \
    X(FOREIGN_ORIGIN, "auth.foreign_origin", DENIED, false,                                         \
      "This listener is only for programs on its own host, and the header '{target}' says otherwise.", \
      "Call it as localhost or 127.0.0.1, and not from a web page.")                                \
    X(SENDER_UNKNOWN, "chat.sender_unknown", UNAVAILABLE, true,                                     \
      "Nothing was run, because {target} would not say whether you are a member or a guest.",       \
      "Try again shortly. If it goes on, ask an administrator to check the bot's permissions.")     \
    X(INBOX_FULL, "inbox.full", EXHAUSTED, true, \
      "Your inbox already has {target} open entries.", \
      "Finish some of them first.") \
    X(ENTRY_NOT_HELD, "inbox.not_held", CONFLICT, false, \
      "The inbox entry '{target}' is finished or unknown, or has another holder.", \
      "Stop working on it.") \
    X(SANDBOX_DENIED, "authz.denied", DENIED, false, \
      "Sandbox execution is not permitted for your role ({role}).", \
      "Ask an administrator for a role that may use the sandbox.") \
    X(ACCESS_DENIED, "authz.denied", DENIED, false, \
      "The {resource} '{target}' is not permitted for your role ({role}).", \
      "Ask an administrator for a role that may use it.") \
    X(WORKER_TOKEN_REQUIRED, "authz.denied", DENIED, false, \
      "Only a worker's token may use the Workers service.", \
      "Ask the broker's owner for one: sandgate token create --name NAME --worker default") \
    X(WORKER_TOKEN_MISUSED, "authz.denied", DENIED, false, \
      "A worker's token is good only for 'sandgate worker'.", \
      "Ask an administrator for a token with a role.") \
    X(TOKEN_NOT_YOURS, "authz.denied", DENIED, false, \
      "Only the broker's owner may manage that token; your role is '{role}'.", \
      "Ask the owner, or keep to your own role and your own name.") \
    X(NO_POLICY, "authz.no_policy", DENIED, false, \
      "Your role ({role}) has no rule for '{key}', so the request was refused.", \
      "Ask an administrator to add '{key}' with an 'allow' to the role.") \
    X(UNKNOWN_ROLE, "authz.unknown_role", DENIED, false, \
      "The role '{target}' is not in the broker's policy.", \
      "Use a role under authorization.roles in its configuration, or have this one added.") \
    X(NO_ROLE, "authz.unknown_role", DENIED, false, \
      "The user '{target}' has not been given a role here.", \
      "Ask an administrator to add a binding for you, or a default_role.") \
    X(ROUTE_NOT_DELEGABLE, "authz.denied", DENIED, false, \
      "The route '{target}' cannot be used on someone else's behalf.", \
      "Call with a token of your own, and without on_behalf_of.") \
    X(PROVIDER_DENIED, "authz.denied", DENIED, false, \
      "The {resource} '{target}' is not permitted for you: {reason}", \
      "Ask an administrator if you think that it should be.") \
    X(PROVIDER_UNAVAILABLE, "authz.provider_unavailable", UNAVAILABLE, true, \
      "The service that decides who may run what gave no usable answer, so nothing was done.", \
      "Try again shortly. The broker's log tells its administrator why.") \
    X(PROVIDER_REQUIRED, "environment.provider_required", DENIED, false, \
      "Jobs may run only in Kubernetes sandboxes here, and the environment '{target}' is not one.", \
      "Use a profile whose environment has the provider 'kubernetes', with workers in pods.") \
    X(LOCAL_DENIED, "environment.local_denied", DENIED, false, \
      "The environment '{target}' would run the job unconfined on the broker's host.", \
      "Use a sandbox, or ask an administrator to set execution.managed_sandbox_only to false.") \
    X(WORKER_NOT_CONFINED, "safety.sandbox_required", DENIED, false, \
      "The environment '{target}' should be a sandbox, but its worker is unconfined.", \
      "Start that worker without --unconfined, or give it another environment's token.") \
    X(WORKER_CONFINED, "environment.driver_mismatch", PRECONDITION, false, \
      "The environment '{target}' is unconfined, but its worker only runs sandboxes.", \
      "Start that worker with --unconfined, or give it another environment's token.") \
    X(SANDBOX_REQUIRED, "safety.sandbox_required", DENIED, false, \
      "The profile '{target}' requires a sandbox, but its environment runs jobs unconfined.", \
      "Use another profile, or ask an administrator to set safety.require_sandbox to false.") \
    X(CHECKPOINT_REQUIRED, "safety.checkpoint_required", DENIED, false, \
      "The profile '{target}' requires checkpoints, which an unconfined environment cannot take.", \
      "Use another profile, or ask an administrator to give this one a sandbox.") \
    X(QUOTA_EXCEEDED, "quota.exceeded", EXHAUSTED, true, \
      "You have reached the quota of your role ({role}): {target} = {limit}.", \
      "Try again shortly, or ask an administrator for a larger quota.") \
    X(APPROVAL_INPUT_OPEN, "approval.input_open", DENIED, false, \
      "The profile '{target}' needs approval of the whole job, so no input may follow it.", \
      "Put stdin and files in the request itself. The sandgate command fits 512 KiB of each.") \
    X(APPROVAL_REJECTED, "approval.rejected", DENIED, false, \
      "The job was rejected by {approver}: {reason}", \
      "Ask them what to change, then submit it again.") \
    X(APPROVAL_EXPIRED, "approval.expired", DENIED, false, \
      "The job '{target}' was not approved in time, and did not run.", \
      "Submit it again when an approver is at hand.") \
    X(APPROVAL_SELF, "approval.self", DENIED, false, \
      "You cannot decide on the job '{target}', because you asked for it.", \
      "Ask someone else who has the route approvals:decide, or cancel it.") \
    X(APPROVAL_NOT_PENDING, "approval.not_pending", CONFLICT, false, \
      "The job '{target}' is not waiting for approval.", \
      "'sandgate approval list' shows those that are.") \
    X(RESTART_REQUIRED, "config.restart_required", PRECONDITION, false, \
      "'{target}' cannot change while the broker runs, so the old policy stays.", \
      "Restart the broker, or undo that change and reload again.") \
    X(SERVER_REQUIRED, "broker.not_running", UNAVAILABLE, false, \
      "The profile '{target}' needs an approver or another worker, and no broker is running.", \
      "Start one with 'sandgate serve', then run the job again.") \
    X(EXECUTABLE_NOT_ALLOWED, "executable.not_allowed", DENIED, false, \
      "The profile '{profile}' does not list '{target}' as a program that a job may start with.", \
      "Start the job with one of these, by exactly that name: {programs}.") \
    X(SHORTCUT_DENIED, "authz.denied", DENIED, false, \
      "--runtime and --allow-host are only for the owner, on a broker with no configuration file.", \
      "Use a profile that has the mount or the endpoint.") \
    X(PROFILE_NARROWED, "profile.narrowed", DENIED, false, \
      "The job was stopped, because the profile '{target}' no longer grants all that it was given.", \
      "Run it again under the new policy.") \
    X(DIRECTORY_MISSING, "sandbox.resolved_directory_missing", PRECONDITION, false, \
      "'{target}', of the profile '{profile}', is not a folder on the worker's host.", \
      "Make the folder there, then run: sandgate policy confirm --profile {profile}") \
    X(RESOLUTION_UNCONFIRMED, "sandbox.resolution_unconfirmed", PRECONDITION, false, \
      "The paths of the profile '{target}' have not been confirmed on the worker's host.", \
      "Review 'sandgate policy resolve' there, then run: sandgate policy confirm --profile {target}") \
    X(RESOLUTION_CHANGED, "sandbox.resolution_changed", PRECONDITION, false, \
      "The profile '{target}', or where one of its paths leads, has changed since it was confirmed.", \
      "Review 'sandgate policy resolve' there, then run: sandgate policy confirm --profile {target}") \
    X(ROOT_NARROWER, "sandbox.nested_root_narrower", PRECONDITION, false, \
      "'{target}' lies inside '{parent}' and has fewer rights, which cannot be enforced.", \
      "Give it all the rights of the outer folder, or list folders that do not overlap.") \
    X(ROOT_PROTECTED, "sandbox.root_protected", PRECONDITION, false, \
      "'{target}' overlaps Sandgate's state or the kernel's files, or could change its configuration or programs.", \
      "Use a folder that is apart from those, such as a subfolder.") \
    X(ACCESS_UNENFORCEABLE, "sandbox.access_unenforceable", PRECONDITION, false, \
      "The worker cannot enforce exactly what is granted for '{target}': {problem}.", \
      "{cure}.") \
    X(SECRET_UNREADABLE, "secret.unreadable", PRECONDITION, false, \
      "The file of the secret '{target}' cannot be used on the worker's host: {reason}.", \
      "Make it a readable text file of at most 64 KiB.") \
    X(APPROVAL_MISSING, "executable.approval_missing", PRECONDITION, false, \
      "The program '{target}' has not been approved on the worker's host.", \
      "If it should be, run there: sandgate executable approve {arguments}") \
    X(CLASSIFICATION_CHANGED, "executable.classification_changed", PRECONDITION, false, \
      "The program '{target}' was approved as a shell and is listed as an executable, or the reverse.", \
      "If the profile is right, run on the worker's host: sandgate executable approve {arguments}") \
    X(SHELL_UNSUPPORTED, "executable.shell_unsupported", PRECONDITION, false, \
      "The shell '{target}' is not sh, dash or bash.", \
      "On the worker's host, run: sandgate executable approve {target} --shell --path /bin/bash") \
    X(EXECUTABLE_MOVED, "executable.resolution_changed", PRECONDITION, false, \
      "The path of the program '{target}' no longer leads where it did when it was approved.", \
      "If that is expected, run on the worker's host: sandgate executable approve {arguments}") \
    X(HASH_CHANGED, "executable.hash_changed", PRECONDITION, false, \
      "The content of the program '{target}' has changed since it was approved.", \
      "If that is expected, run on the worker's host: sandgate executable approve {arguments}") \
    X(EXECUTABLE_WRITABLE, "executable.under_writable_root", PRECONDITION, false, \
      "The program '{target}' lies under '{root}', where jobs can change it.", \
      "Install it outside every writable folder, and approve it there.") \
    X(HOST_STORE_UNUSABLE, "store.unusable", PRECONDITION, false, \
      "The worker's store {target} cannot be used: {reason}", \
      "Mend it, in the folder 'host' of the state folder; or remove it, and confirm or approve again.") \
    X(NETWORK_UNLISTED, "network.denied", DENIED, false, \
      "The job may not reach {target}, because its profile does not list that host and port.", \
      "Ask an administrator to add it to the profile's network.endpoints.") \
    X(NETWORK_PRIVATE, "network.denied", DENIED, false, \
      "The job may not reach {target}, because that is a private, loopback or link-local address.", \
      "Ask an administrator to add the address itself to the profile's network.endpoints.") \
    X(NETWORK_BROKER, "network.denied", DENIED, false, \
      "The job may not reach {target}, because the broker listens there.", \
      "Serve what the job needs on another port.") \
    X(INLINE_NOT_PERMITTED, "inline.not_permitted", INVALID, false, \
      "'{target}', on line {line}, is not available to inline Python.", \
      "Keep to the names that inline code has, or use the language 'python'.") \
    X(SANDBOX_NOT_FOUND, "sandbox.not_found", NOT_FOUND, false, \
      "You have no sandbox '{target}'.", \
      "'sandgate sandbox list' shows yours.") \
    X(OTHERS_SANDBOX_NOT_FOUND, "sandbox.not_found", NOT_FOUND, false, \
      "'{owner}' has no sandbox '{target}'.", \
      "'sandgate sandbox list --all' shows every sandbox with its owner.") \
    X(SANDBOX_EXISTS, "sandbox.exists", CONFLICT, false, \
      "You already have a sandbox '{target}'.", \
      "Choose another key, or release that sandbox first.") \
    X(PROFILE_MISMATCH, "sandbox.profile_mismatch", CONFLICT, false, \
      "The sandbox '{target}' was made with another '{setting}', and that cannot change.", \
      "Leave it out, or use a new key.") \
    X(NO_CAPACITY, "sandbox.no_capacity", EXHAUSTED, true, \
      "No worker has room to run the sandbox '{target}' just now.", \
      "Try again shortly, or stop a sandbox that you do not need.") \
    X(SHELF_AWAY, "sandbox.worker_away", UNAVAILABLE, true, \
      "The worker that holds the sandbox's files is not connected.", \
      "Try again when it is back. If it is gone for good, release the sandbox.") \
    X(SANDBOX_NOT_MOVED, "sandbox.worker_away", UNAVAILABLE, true, \
      "The sandbox's files are whole, but could not be moved between workers: {reason}.", \
      "Try again shortly. If it goes on, check the broker's registry and the worker's disk.") \
    X(SANDBOX_LOST, "sandbox.lost", PRECONDITION, false, \
      "The sandbox's files are gone from its worker.", \
      "Release the sandbox, and acquire it again to start afresh.") \
    X(HELD_UNCONFINED, "safety.sandbox_required", DENIED, false, \
      "The profile '{target}' runs jobs unconfined, so it cannot hold a sandbox.", \
      "Use a profile whose environment is a sandbox.") \
    X(CHECKPOINT_NOT_FOUND, "checkpoint.not_found", NOT_FOUND, false, \
      "The sandbox has no such checkpoint.", \
      "Use a name or a number that Checkpoint gave. Only the named and the latest are kept: see bounds.checkpoints.") \
    X(CHECKPOINT_NONE, "checkpoint.not_found", NOT_FOUND, false, \
      "No checkpoint of this sandbox has been taken yet. A fork starts with none.", \
      "Take a checkpoint first, or fork the original sandbox again.") \
    X(CHECKPOINT_FAILED, "checkpoint.failed", PRECONDITION, false, \
      "The sandbox's files could not be saved or restored, and are as they were: {reason}.", \
      "Check the worker's disk, and that the sandbox has at most 500,000 files and no overlong path.") \
    X(CHECKPOINT_FIRST_FAILED, "safety.checkpoint_required", DENIED, false, \
      "Nothing was done, because the checkpoint that must come first failed: {reason}.", \
      "Check the worker's disk, or fork the sandbox from an earlier checkpoint.") \
    X(SANDBOX_DISK_FULL, "sandbox.disk_full", EXHAUSTED, false, \
      "The sandbox's files and checkpoints have reached its disk limit, or your share of the worker's disk.", \
      "Delete files, drop old checkpoints with 'sandgate sandbox checkpoint --keep 1', or release another sandbox.") \
    X(FILE_CALL_FAILED, "sandbox.file_failed", PRECONDITION, false, \
      "Cannot {action} '{target}' in the sandbox: {reason}.", \
      "Check that it exists and is of the right kind, and that a job could do the same.") \
    X(EDIT_MISSED, "sandbox.edit_mismatch", CONFLICT, false, \
      "The text to replace is not in '{target}'.", \
      "Read the file, and copy the text exactly, with its white space.") \
    X(EDIT_AMBIGUOUS, "sandbox.edit_mismatch", CONFLICT, false, \
      "The text to replace is in '{target}' more than once.", \
      "Include more of what surrounds it, or set replace_all.") \
    X(PORT_CLOSED, "sandbox.port_closed", PRECONDITION, false, \
      "Nothing in the sandbox accepts connections on port {target}: {reason}.", \
      "Start the server first, with 'sandgate submit --background --sandbox KEY'.") \
    X(PORT_NOT_HTTP, "url.bad_response", PRECONDITION, false, \
      "The server in the sandbox gave no HTTP response.", \
      "Check that it is still running, and that it speaks HTTP/1.1 without TLS.") \
    X(HOSTS_OUTSIDE_PROFILE, "network.outside_profile", DENIED, false, \
      "The sandbox's profile does not permit all the hosts that were asked for.", \
      "Ask for fewer hosts, or ask the administrator to add them to the profile's network.") \
    X(E2B_UNSUPPORTED, "e2b.unsupported", INVALID, false, \
      "Sandgate does not support this part of E2B's API: {target}.", \
      "Do without it. The manual's page on E2B lists what differs.") \
    X(E2B_SANDBOX_ENDED, "e2b.sandbox_ended", UNAVAILABLE, false, \
      "The sandbox was killed or reached its end of life, or was paused, during this call.", \
      "Connect to it if it was paused, and otherwise create another.") \
    X(E2B_OUTPUT_DROPPED, "e2b.output_dropped", PRECONDITION, false, \
      "Part of the command's {target} was dropped before it was read.", \
      "Read it sooner, write it to a file, or ask the administrator to raise max_output.") \
    X(E2B_NOT_FOUND, "e2b.not_found", NOT_FOUND, false, \
      "The {kind} '{target}' was not found.", \
      "Check its name. It may have ended, or may be another caller's.") \
    X(URLS_NOT_SERVED, "url.not_served", PRECONDITION, false, \
      "This broker serves no URLs for ports.", \
      "Ask its administrator to set {target}, or use 'sandgate sandbox forward'.") \
    X(URL_UNKNOWN, "url.not_found", NOT_FOUND, false, \
      "That URL is unknown, has expired or has been withdrawn.", \
      "Check that it was copied whole, or ask its maker for a new one.") \
    X(URL_REQUEST_INVALID, "url.bad_request", INVALID, false, \
      "That is not an HTTP request that can be passed on to a sandbox.", \
      "Use HTTP/1.1, with a head of at most 64 KiB.") \
    X(CALL_CUT_SHORT, "sandbox.call_ended", PRECONDITION, false, \
      "The call ended early, with the verdict '{target}'.", \
      "Try again. If that is a limit, ask for less, or end other work in the sandbox.") \
    X(UPLOADS_FULL, "quota.exceeded", EXHAUSTED, true, \
      "Your uploads would take more than {target} at the broker.", \
      "Release a sandbox whose uploads you do not need, or wait for them to expire.") \
    X(UPLOAD_NOT_FOUND, "upload.not_found", NOT_FOUND, false, \
      "The broker has no upload '{target}' for that sandbox.", \
      "Upload it again.") \
    X(LIMIT_TOO_HIGH, "limit.too_high", DENIED, false, \
      "The job asks for {target} = {asked}, but at most {ceiling} is allowed.", \
      "Lower the limit, or ask an administrator for a profile that allows more.") \
    X(LIMIT_ABOVE_SANDBOX, "limit.too_high", DENIED, false, \
      "The job asks for {target} = {asked}, but its held sandbox has only {ceiling} for all its jobs.", \
      "Lower the limit, or acquire a new sandbox with a higher one.") \
    X(PROFILE_UNKNOWN, "profile.unknown", NOT_FOUND, false, \
      "There is no profile named '{target}'.", \
      "Check its spelling, or leave it out to use the default profile.") \
    X(ENVIRONMENT_UNKNOWN, "environment.unknown", NOT_FOUND, false, \
      "There is no environment named '{target}'.", \
      "Use 'default', or one under 'environments' in the configuration.") \
    X(REQUEST_MALFORMED, "request.malformed", INVALID, false, \
      "The message cannot be read: {problem}.", \
      "Send the {format} form of the message that the call takes.") \
    X(LINE_MALFORMED, "request.malformed", INVALID, false, \
      "The line is not JSON: {problem}.", \
      "Save the file as UTF-8, with one JSON object on each line and nothing else.") \
    X(CODE_NOT_TEXT, "job.code_invalid", INVALID, false, \
      "'{target}' holds no program, or has a NUL, a lone surrogate or invalid UTF-8.", \
      "This counts as the program's failure. If the code was right, save it as UTF-8.") \
    X(UNKNOWN_FIELD, "request.unknown_field", INVALID, false, \
      "There is no key named '{target}'.", \
      "Correct or remove it. The nearest valid key is '{nearest}'.") \
    X(UNRELATED_FIELD, "request.unknown_field", INVALID, false, \
      "There is no key named '{target}'.", \
      "Remove it, or use one of: {keys}.") \
    X(UNRELATED_JOB_FIELD, "request.unknown_field", INVALID, false, \
      "There is no key named '{target}'.", \
      "Remove it, or move it into 'labels', which holds your own notes.") \
    X(UNKNOWN_FIELD_NUMBER, "request.unknown_field", INVALID, false, \
      "The message {target} has a field {number}, which this version of Sandgate does not know.", \
      "Leave the field out, or upgrade Sandgate.") \
    X(DUPLICATE_KEY, "request.duplicate_key", INVALID, false, \
      "'{target}' is given more than once.", \
      "Keep one and remove the others.") \
    X(INVALID_VALUE, "request.invalid", INVALID, false, \
      "'{target}' {problem}.", \
      "{cure}.") \
    X(TOO_LARGE, "request.too_large", INVALID, false, \
      "'{target}' is over its limit of {limit}.", \
      "{cure}.") \
    X(UNKNOWN_METHOD, "request.unknown_method", NOT_FOUND, false, \
      "There is no call named '{target}'.", \
      "Check its spelling. The nearest is '{nearest}'.") \
    X(KEY_REUSED, "request.key_reused", CONFLICT, false, \
      "The idempotency key '{target}' was already used for a different request.", \
      "Use a new key for new work, or repeat the first request exactly.") \
    X(CONFIG_INVALID, "config.invalid", INVALID, false, \
      "{problem}", \
      "{cure}") \
    X(USAGE, "usage.invalid", INVALID, false, \
      "{problem}.", \
      "{cure}.") \
    X(FILE_FAILED, "file.failed", PRECONDITION, false, \
      "Cannot {action} '{target}': {reason}.", \
      "Check the path, its permissions and the free space.") \
    X(JOB_NOT_FOUND, "job.not_found", NOT_FOUND, false, \
      "You have no job '{target}'.", \
      "'sandgate jobs' lists yours. Results are kept for 24 hours by default.") \
    X(JOB_NOT_RUNNING, "job.not_running", CONFLICT, false, \
      "The job '{target}' is not running, so it cannot take a signal.", \
      "Wait until it runs, or cancel it.") \
    X(JOB_CANCELLED, "job.cancelled", CONFLICT, false,                                              \
      "The job '{target}' was cancelled.",                                                          \
      "Send it again if it is still wanted.")                                                       \
    X(ANSWER_WITHHELD, "job.answer_withheld", PRECONDITION, false, \
      "The job '{target}' was started, but the authorization provider now fails, so its result cannot be given.", \
      "Do not send it again. Follow the job with Read once the provider is back.") \
    X(JOB_STILL_RUNNING, "job.still_running", PRECONDITION, false, \
      "The job '{target}' goes on, but a Run without an idempotency key waits only 30 s.", \
      "Follow the job with Read, or send an idempotency_key to wait for as long as it takes.") \
    X(PROGRAM_NOT_FOUND, "job.program_not_found", NOT_FOUND, false, \
      "The program '{target}' was not found in the sandbox.", \
      "Install it under /usr on the worker's host, or send it with --file.") \
    X(PROGRAM_NOT_IN_IMAGE, "job.program_not_found", NOT_FOUND, false, \
      "The program '{target}' was not found in the image '{image}'.", \
      "Use an image that has it on its PATH, or send it with --file.") \
    X(INTERPRETER_NOT_FOUND, "job.program_not_found", NOT_FOUND, false, \
      "The script '{target}' names the interpreter '{interpreter}', which is not in the sandbox.", \
      "Change its first line, or name an interpreter before it in the command.") \
    X(LOADER_NOT_FOUND, "job.program_not_found", NOT_FOUND, false, \
      "The program '{target}' was built for another system, whose loader is not in the sandbox.", \
      "Link it statically, or run it on an image of that system.") \
    X(SCRIPT_HAS_CRLF, "job.script_malformed", INVALID, false, \
      "The script '{target}' has Windows line ends (CRLF), so Linux cannot find its interpreter.", \
      "Save it with LF line ends, or convert it with dos2unix.") \
    X(SCRIPT_HAS_MARK, "job.script_malformed", INVALID, false, \
      "The script '{target}' starts with a byte-order mark, so Linux cannot find its interpreter.", \
      "Save it as UTF-8 without a byte-order mark, or convert it with dos2unix.") \
    X(PROGRAM_NOT_EXECUTABLE, "job.program_not_executable", PRECONDITION, false, \
      "The program '{target}' cannot be run: {reason}.", \
      "Make it executable, or name its interpreter first.") \
    X(JOB_PATH_FAILED, "job.path_failed", INVALID, false, \
      "Cannot {action} '{target}' in the sandbox: {reason}.", \
      "Use a path of its own under /sandbox, /tmp, /var/tmp or /dev/shm.") \
    X(UPLOAD_STALLED, "job.upload_stalled", PRECONDITION, false, \
      "The job's files stopped arriving before they were complete.", \
      "Submit it again, and send every byte of its chunked files with Write.") \
    X(INPUT_LOST, "job.input_lost", INTERNAL, false, \
      "The broker no longer has all of the job's {target} that it was sent.", \
      "Run the job again.") \
    X(JUDGE_FAILED, "judge.failed", PRECONDITION, false, \
      "The program was not judged, because '{target}' failed: {reason}", \
      "Mend that, and run the job again. This says nothing about the program.") \
    X(BLOB_NOT_FOUND, "blob.not_found", NOT_FOUND, false, \
      "The broker has no whole blob of yours with the digest {target}.", \
      "Send it with PutBlob. A blob that no job uses is removed after a while.") \
    X(BLOBS_FULL, "blob.quota_exceeded", PRECONDITION, false, \
      "Your test data would take more than {target} at the broker.", \
      "Try again once some of it has been unused for an hour, or raise bounds.blobs.") \
    X(LANGUAGE_HIDDEN, "language.unavailable", PRECONDITION, false, \
      "The worker's host has {target} only in {folder}, which jobs cannot see.", \
      "Name its folder with --runtime, or add this line to the configuration: {line}") \
    X(KERNEL_MISSING, "kernel.missing", PRECONDITION, false, \
      "The sandbox has no Jupyter kernel for {target}.", \
      "Install one on the worker's host, in the image or in the sandbox: {command}") \
    X(KERNEL_FAILED, "kernel.start_failed", PRECONDITION, false, \
      "The Jupyter kernel for {target} did not start.", \
      "Read the job's standard error. If that is empty, stop the sandbox and try again.") \
    X(KERNEL_DIED, "kernel.died", PRECONDITION, false, \
      "The Jupyter kernel for {target} died during this cell, and its variables are gone.", \
      "The next cell starts a new one. If the exit code is 137, give the sandbox more memory.") \
    X(LANGUAGE_UNKNOWN, "language.unknown", INVALID, false, \
      "There is no language named '{target}'.", \
      "Use one of: {languages}.") \
    X(LANGUAGE_MISSING, "language.unavailable", PRECONDITION, false, \
      "The worker's host has no interpreter or compiler for {target}.", \
      "Install the package '{package}' there.") \
    X(RUNTIME_MISSING, "language.unavailable", PRECONDITION, false, \
      "The folder under 'languages.{target}.runtime' is missing on the worker's host, or is not approved there.", \
      "Install it there, and name it to 'sandgate executable approve' with --runtime-root.") \
    X(LANGUAGE_NOT_IN_IMAGE, "language.unavailable", PRECONDITION, false, \
      "There is no interpreter or compiler for {target} in the image '{image}'.", \
      "Use an image that has '{program}' on its PATH.") \
    X(IMAGE_NOT_ALLOWED, "image.not_allowed", DENIED, false, \
      "The image '{target}' is not permitted under the profile '{profile}'.", \
      "Use a profile that lists it under 'images', or ask an administrator to add it.") \
    X(OWN_IMAGE_NOT_ALLOWED, "image.not_allowed", DENIED, false, \
      "The profile '{profile}' does not let callers make images of their own, such as '{target}'.", \
      "Use a profile whose 'images' has * or ~/*, or ask an administrator to add that.") \
    X(INSECURE_DENIED, "authz.denied", DENIED, false, \
      "Only the broker's owner may add an image from an insecure registry.", \
      "Leave out --insecure, or ask the owner to add the image.") \
    X(REGISTRY_NOT_ALLOWED, "image.registry_not_allowed", PRECONDITION, false, \
      "The worker's host does not permit the registry '{target}'.", \
      "If it should, start the worker with: --registry {target}") \
    X(IMAGES_FULL, "image.quota_exceeded", PRECONDITION, false, \
      "Your images would pass the quota of your role: {target} = {limit}.", \
      "Remove some with 'sandgate image remove', or ask an administrator for a larger quota.") \
    X(IMAGE_NOT_FOUND, "image.not_found", NOT_FOUND, false, \
      "There is no image '{target}' for you to remove.", \
      "'sandgate image list' shows yours. Only the broker's owner may remove a shared one.") \
    X(IMAGE_NOT_REMOVED, "image.not_removed", UNAVAILABLE, true, \
      "A worker that has the image '{target}' has not removed it yet.", \
      "Try again shortly. If it goes on, see that worker's log.") \
    X(IMAGE_MISSING, "image.unavailable", PRECONDITION, false, \
      "The image '{target}' is not on the worker's host, or in the broker's registry.", \
      "See 'sandgate image list', and make it with 'sandgate image add' or 'sandgate image build'.") \
    X(IMAGE_NOT_FETCHED, "image.unavailable", PRECONDITION, false, \
      "The worker could not fetch the image '{target}': {reason}.", \
      "Check the image's name, and that the worker's host can reach its registry.") \
    X(IMAGE_CHANGED, "image.changed", PRECONDITION, false, \
      "The sandbox was made on {target}, and its image's name now means another.", \
      "Add the earlier image under that name again, or release the sandbox.") \
    X(IMAGE_EXISTS, "image.exists", CONFLICT, false, \
      "The name '{target}' is taken by another image.", \
      "Choose another name, or first run: sandgate image remove {target}") \
    X(IMAGE_LACKS_PROCESS, "image.incomplete", PRECONDITION, false, \
      "The user and the command of the image '{target}' were not recorded when it was added.", \
      "Add it again from the same source, under the same name.") \
    X(IMAGE_LACKS_COMMAND, "image.incomplete", PRECONDITION, false, \
      "The image '{target}' has no command of its own.", \
      "Say what to run.") \
    X(IMAGE_IN_USE, "image.in_use", CONFLICT, false, \
      "A job or a held sandbox is running on the image '{target}'.", \
      "Wait for the job, or run 'sandgate sandbox stop', and then try again.") \
    X(IMAGE_UNUSABLE, "image.unusable", INVALID, false, \
      "No image was added from '{target}': {reason}.", \
      "Check the source, or get a new copy of it. See 'sandgate image add --help'.") \
    X(IMAGE_NOT_SAVED, "image.not_saved", PRECONDITION, false, \
      "The image '{target}' was not saved: {reason}.", \
      "Mend that, and try again. Any earlier image of that name is unchanged.") \
    X(DOCKERFILE_INVALID, "image.dockerfile_invalid", INVALID, false, \
      "Line {target} of the Dockerfile {problem}.", \
      "{cure}.") \
    X(BUILD_FAILED, "image.build_failed", INVALID, false, \
      "The build failed at line {target}, '{step}': {reason}.", \
      "Mend that step, and build again. If it needs the network, use --allow-host or a profile that has one.") \
    X(IMAGE_TOOL_MISSING, "image.tool_missing", PRECONDITION, false, \
      "The worker's host needs the program '{target}' to import, fetch or push an image.", \
      "Install the package skopeo there.") \
    X(USER_UNKNOWN, "image.user_unknown", INVALID, false, \
      "The image has no user or group '{target}'.", \
      "Name one from its /etc/passwd, or give a number.") \
    X(USER_UNMAPPED, "image.user_unavailable", PRECONDITION, false, \
      "The worker's host has no id to spare for the user '{target}'.", \
      "Run the worker as root; or install uidmap and give its user 65536 ids in /etc/subuid and /etc/subgid.") \
    X(OUTPUT_LOST, "output.lost", INTERNAL, false, \
      "The job's output could not be kept: {reason}.", \
      "Check the disk that holds the broker's state folder, then run the job again.") \
    X(TOKEN_NOT_FOUND, "token.not_found", NOT_FOUND, false, \
      "No token has the id or name '{target}'.", \
      "'sandgate token list' shows them.") \
    X(OVERLOADED, "broker.overloaded", EXHAUSTED, true, \
      "The broker has reached its bound on {target}.", \
      "Try again in a moment, or keep less in flight at once.") \
    X(BROKER_UNREACHABLE, "broker.unreachable", UNAVAILABLE, true, \
      "Cannot reach the broker at {target}: {reason}.", \
      "Check the address, and that 'sandgate serve' is running there.") \
    X(KEEPER_AWAY, "broker.keeper_away", UNAVAILABLE, true,                                         \
      "The broker that keeps this job or sandbox did not answer, or has just changed.",             \
      "Try again shortly, with the same idempotency key. Another broker takes over by itself.")     \
    X(BROKER_UNTRUSTED, "broker.untrusted", PRECONDITION, false,                                    \
      "The broker at {target} did not show a certificate that is trusted for that name.",           \
      "Pass its authority with --ca-file, and use a host name that its certificate lists.")         \
    X(ROUTE_UNKNOWN, "request.unknown_method", NOT_FOUND, false,                                    \
      "This broker does not serve '{target}'.",                                                     \
      "Calls look like POST /sandgate.v1.Jobs/Run, and GET /openapi.json lists them.")              \
    X(BROKER_NOT_RUNNING, "broker.not_running", UNAVAILABLE, true, \
      "No broker serves the state folder {target}.", \
      "Start one with 'sandgate serve', or name another with --broker.") \
    X(BROKER_ALREADY_RUNNING, "broker.already_running", CONFLICT, false, \
      "Another broker already serves the state folder {target}.", \
      "Use that one, or give this one its own folder with --state.") \
    X(LISTEN_FAILED, "broker.listen_failed", PRECONDITION, false, \
      "Cannot listen on {target}: {reason}.", \
      "Free the address, or choose another.") \
    X(START_FAILED, "broker.start_failed", PRECONDITION, false, \
      "Cannot start {target}: {reason}.", \
      "Run 'sandgate doctor' to check this host and this installation.") \
    X(PRIVATE_BROKER_FAILED, "broker.start_failed", PRECONDITION, false, \
      "Nothing ran, because the broker for this command did not start.", \
      "Mend what it reported above.") \
    X(STORE_UNAVAILABLE, "store.unavailable", UNAVAILABLE, true, \
      "The broker cannot use its store just now.", \
      "Try again shortly. Its administrator should check its log and its disk.") \
    X(STORE_UNREACHABLE, "store.unusable", PRECONDITION, false, \
      "Cannot connect to {target}: {reason}.", \
      "Check that its server is running, and the URL under 'store' in the configuration.") \
    X(STORE_UNUSABLE, "store.unusable", PRECONDITION, false, \
      "Cannot open the store {target}: {reason}.", \
      "Use the version of Sandgate that wrote it, restore it, or choose another --state.") \
    X(STORE_REMOTE, "store.unusable", PRECONDITION, false,                                          \
      "The state folder {target} is on {name}, where SQLite would damage its store.",               \
      "Give --state a folder on a local disk, or set 'store' to a postgresql:// URL.")              \
    X(DISK_LOW, "store.unavailable", UNAVAILABLE, true,                                             \
      "The broker's disk has less room than '{target}', so it takes no new work.",                  \
      "Try again later. Its administrator can free space, or lower bounds.kept_output.")            \
    X(OUTPUT_EXPIRED, "output.expired", NOT_FOUND, false,                                           \
      "The output of the job '{target}' has been removed, to keep within the broker's budget.",     \
      "'sandgate wait' still gives its verdict. Read output sooner, or raise bounds.kept_output.")  \
    X(CONTENTS_NOT_KEPT, "output.not_kept", NOT_FOUND, false, \
      "The job '{target}' is a call on a held sandbox. What it brings out goes only to its caller, and is not kept.", \
      "'sandgate wait' still gives its verdict. To get a file, read or copy it again.") \
    X(ANSWER_NOT_KEPT, "output.not_kept", UNAVAILABLE, true, \
      "The answer of the file call '{target}' was not kept, because it holds the contents of files.", \
      "Make the call again.") \
    X(WORKER_NOT_FOUND, "worker.not_found", NOT_FOUND, false,                                       \
      "There is no worker with the id or name '{target}'.",                                         \
      "'sandgate status' lists them.")                                                              \
    X(WORKER_LOST, "worker.lost", UNAVAILABLE, true, \
      "The job was lost through no fault of its own: {reason}.", \
      "Run it again. A job that sets 'retries' is run again by itself.") \
    X(WORKER_UNKNOWN, "worker.unknown", NOT_FOUND, true, \
      "The worker '{target}' is not registered.", \
      "Register again.") \
    X(WORKER_VERSION, "worker.version_mismatch", PRECONDITION, false, \
      "The worker speaks protocol {theirs}, and the broker speaks {ours}.", \
      "Run the same version of Sandgate on both.") \
    X(LEASE_STALE, "worker.lease_stale", CONFLICT, false, \
      "This worker no longer holds the job '{target}'.", \
      "End the job and forget it.") \
    X(SETUP_FAILED, "sandbox.setup_failed", PRECONDITION, false, \
      "No sandbox could be built, so nothing ran: cannot {target} ({reason}).", \
      "{cure}.") \
    X(GVISOR_UNAVAILABLE, "sandbox.isolation_unavailable", PRECONDITION, false, \
      "This job needs gVisor, and no worker that could take it has gVisor, so nothing ran.", \
      "Install the package runsc on a worker's host, and restart the worker. 'sandgate doctor' there says what else is missing.") \
    X(GVISOR_UNUSABLE, "sandbox.isolation_unavailable", PRECONDITION, false, \
      "gVisor cannot be used: {target}.", \
      "{cure}.") \
    X(GVISOR_FAILED, "sandbox.setup_failed", PRECONDITION, false, \
      "gVisor did not start, so nothing ran: {target}.", \
      "Run 'sandgate doctor' on the worker's host.") \
    X(GVISOR_FOLDER_LOCKS, "sandbox.access_unenforceable", PRECONDITION, false, \
      "gVisor does not share file locks or watches on '{target}' with the host or other sandboxes, so a job could lose data or read half of a change.", \
      "Give the profile 'local_locks: true' if nothing there relies on them, or copy the files into the sandbox.") \
    X(GVISOR_VIEW_LOCKS, "sandbox.access_unenforceable", PRECONDITION, false, \
      "This runsc cannot share file locks between the read-only view '{target}' and its folder, so a job could read half of a change.", \
      "Install a current runsc, make the view writable, or set its 'local_locks' if nothing there relies on them.") \
    X(GVISOR_SHARED_PROC, "sandbox.access_unenforceable", PRECONDITION, false, \
      "Earlier jobs still have processes in this sandbox, and the last ran as '{target}'. This runsc would let two users read each other's variables and output.", \
      "Install a current runsc, end those processes first, or give the profile 'shared_proc: true' if the users may trust each other.") \
    X(CPUS_UNENFORCEABLE, "sandbox.limits_unenforceable", PRECONDITION, false, \
      "The worker has no cgroup to hold a job to part of a processor, so the job was not run.", \
      "Give 'cpus' a whole number, or run 'sandgate doctor' on its host to see how to get a cgroup.") \
    X(FETCH_INCOMPLETE, "fetch.incomplete", EXHAUSTED, false, \
      "The job ran, but '{target}' could not be fetched whole: {reason}.", \
      "Fetch at most 1 GiB and about 100,000 files at a time, or pack them with tar first.") \
    X(LIMITS_UNENFORCEABLE, "sandbox.limits_unenforceable", PRECONDITION, false, \
      "The worker has no cgroup to hold the job's limits, so the job was not run.", \
      "Run 'sandgate doctor' on its host, or set 'enforcement: best_effort' in the configuration.")
/* clang-format on */
