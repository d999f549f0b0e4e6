/* review.h: takes jobs that were already admitted back to the gate, when policy or tokens have
 * changed. A job whose right has gone is stopped, with the verdict `denied`. */
#pragma once
#include "broker/jobs/job.h"

void review_job(struct job *job);
void review_all(struct broker *broker);
