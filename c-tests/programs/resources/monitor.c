/* Prints what the monitoring interface tells of a host: monitor HOST. */
#include <errno.h>
#include <nanos_rm.h>

#include "check.h"

static void print(const JM_job *job) {
    printf("job %d: %s %s '%s', master %d, %d of %d cpus, %d processes, %d threads\n", job->id, job->state, job->model,
           job->policy, job->master, job->allocated_cpus, job->requested_cpus, job->num_processes, job->num_threads);
    for (int nth = 0; nth < job->num_processes; nth++) {
        const JM_process *process = &job->processes[nth];
        printf("process %d: iteration %g, mpi %g, cpus", process->pid, process->iteration_time, process->mpi_percentage);
        for (int cpu = 0; cpu < process->num_cpus; cpu++) printf(" %d", process->cpus[cpu]);
        for (const JM_thread *thread = process->threads; thread < process->threads + process->num_threads; thread++)
            if (!strcmp(thread->state, "released")) printf(", thread %d released", thread->vpid);
        printf("\n");
    }
}

int main(int argc, char **argv) {
    int fds[1] = {0};
    struct STATIC_INFO_system fixed;
    struct DYN_INFO_system now;
    JM_data brief, all;
    CHECK(argc == 2 && getStaticInfoSystem(fds, &fixed) == -1 && errno == ENOTCONN);
    if (Connect_JM2RM(argv[1], fds)) return 2;
    CHECK(getStaticInfoSystem(fds, NULL) == -1 && getPS(fds, &all, 7) == -1 && errno == EINVAL);

    CHECK(!getStaticInfoSystem(fds, &fixed) && !getDynamicInfoSystem(fds, &now));
    CHECK(*fixed.hostname && now.free_memory_bytes > 0 && fixed.memory_bytes >= now.free_memory_bytes);
    printf("%d cpus under %s: %d allocated, %d free; %d jobs of %d, %d queued\n", fixed.cpus, fixed.policy,
           now.allocated_cpus, now.free_cpus, now.jobs, now.multiprogramming_level, now.queued_jobs);

    CHECK(!getPS(fds, &brief, RESUMED) && !getPS(fds, &all, DETAILED));
    CHECK_EQ(brief.num_jobs, all.num_jobs);
    for (int nth = 0; nth < all.num_jobs; nth++) {
        CHECK(brief.jobs[nth].id == all.jobs[nth].id && !brief.jobs[nth].processes);
        print(&all.jobs[nth]);
    }
    free(brief.jobs);
    free(all.jobs);
    Disconnect_JM2RM(fds);
    CHECK(getPS(fds, &all, RESUMED) == -1 && !all.jobs);
    return 0;
}
