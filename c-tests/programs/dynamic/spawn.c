/* Spawns itself in every way. A child's first argument names its part. */
#include <limits.h>
#include <sys/stat.h>

#include "together.h"

static char self[PATH_MAX];

static MPI_Comm spawn(char *part, int count, MPI_Info info, MPI_Comm comm) {
    MPI_Comm children;
    CHECK_EQ(MPI_Comm_spawn(self, (char *[]){part, NULL}, count, info, 0, comm, &children, MPI_ERRCODES_IGNORE), 0);
    return children;
}

static MPI_Info info_of(const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

static int attribute(int key) {
    int *value, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found);
    CHECK(found);
    return *value;
}

/* Each child says its APPNUM, the end of its directory's name, and its arguments. */
static void describe(MPI_Comm parent, char **arguments) {
    char line[PATH_MAX], directory[PATH_MAX];
    CHECK(getcwd(directory, sizeof directory));
    int used = sprintf(line, "%d %s", attribute(MPI_APPNUM), strstr(directory, "/inner dir") ? "inner" : "outer");
    for (; *arguments; arguments++) used += sprintf(line + used, " [%s]", *arguments);
    CHECK(attribute(MPI_UNIVERSE_SIZE) >= size_of(parent) + remote_size_of(parent));
    MPI_Send(line, used + 1, MPI_CHAR, 0, 0, parent);
}

static void several_programs(void) {
    int root = size_of(MPI_COMM_WORLD) - 1, is_root = rank_in(MPI_COMM_WORLD) == root, codes[6];
    if (is_root) CHECK(!mkdir("inner dir", 0700) && !symlink(self, "inner dir/linked"));
    char *commands[] = {self, self, "linked"}, *odd[] = {"describe", ":", "", "-n", "a b", NULL};
    char **arguments[] = {odd, MPI_ARGV_NULL, (char *[]){"describe", NULL}};
    MPI_Info infos[] = {info_of("wdir", "inner dir"), MPI_INFO_NULL, info_of("path", "/nowhere:inner dir")};
    MPI_Info_set(infos[2], "soft", "0:8:2");
    MPI_Comm children;
    MPI_Comm_spawn_multiple(is_root ? 3 : -1, is_root ? commands : NULL, arguments, (int[]){2, 0, 3}, infos, root,
                            MPI_COMM_WORLD, &children, codes);
    CHECK_EQ(remote_size_of(children), 4);
    for (int nth = 0; nth < 5; nth++) CHECK_EQ(class_of(codes[nth]), nth < 4 ? MPI_SUCCESS : MPI_ERR_SPAWN);
    for (int child = 0; child < 4 && rank_in(children) == 0; child++) {
        char line[PATH_MAX];
        MPI_Recv(line, sizeof line, MPI_CHAR, child, 0, children, MPI_STATUS_IGNORE);
        CHECK_TEXT(line, child < 2 ? "0 inner [:] [] [-n] [a b]" : "2 outer");
    }
    MPI_Comm_disconnect(&children);
    MPI_Info_free(&infos[0]), MPI_Info_free(&infos[2]);
}

/* The first children and their parents spawn more, and then the two sets of children meet. */
static void grow(MPI_Comm inter, int generation) {
    MPI_Comm all;
    MPI_Intercomm_merge(inter, generation > 0, &all);
    if (generation < 2) {
        MPI_Comm second = spawn("grow again", 2, MPI_INFO_NULL, all);
        MPI_Comm_free(&all);
        MPI_Intercomm_merge(second, 0, &all);
        MPI_Comm_free(&second);
    }
    collectives(all);
    MPI_Comm_free(&all);
}

/* Two jobs that know only their common parent, which alone can reach both leaders. */
static void siblings(MPI_Comm first, MPI_Comm second, int is_second) {
    MPI_Comm ours = MPI_COMM_WORLD, inter;
    if (!is_second) MPI_Intercomm_merge(first, second == MPI_COMM_NULL, &ours);
    MPI_Intercomm_create(ours, 0, second, 0, 5, &inter);
    work_together(inter, is_second);
    MPI_Comm_disconnect(&inter);
    if (!is_second) MPI_Comm_free(&ours);
}

static void failures(void) {
    MPI_Comm comm, children;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    struct { char *command, *key, *value; int count, class; } cases[] = {
        {"/no/such/program", "x", "y", 2, MPI_ERR_SPAWN}, {"/", "x", "y", 2, MPI_ERR_SPAWN},
        {"true", "x", "y", 2, MPI_ERR_SPAWN},             {"", "x", "y", 2, MPI_ERR_SPAWN},
        {self, "wdir", "/nowhere", 2, MPI_ERR_SPAWN},     {self, "hostfile", "/nowhere", 2, MPI_ERR_SPAWN},
        {self, "soft", "3:9", 2, MPI_ERR_SPAWN},          {self, "soft", "few", 2, MPI_ERR_INFO_VALUE},
        {self, "x", "y", -1, MPI_ERR_ARG},                {self, "x", "y", 0, MPI_ERR_SPAWN},
    };
    for (int nth = 0; nth < LENGTH(cases); nth++) {
        MPI_Info info = info_of(cases[nth].key, cases[nth].value);
        int codes[2] = {0};
        int code = MPI_Comm_spawn(cases[nth].command, MPI_ARGV_NULL, cases[nth].count, info, 0, comm, &children, codes);
        CHECK_EQ(class_of(code), cases[nth].class);
        CHECK(children == MPI_COMM_NULL && (nth > 5 || class_of(codes[1]) == MPI_ERR_SPAWN));
        MPI_Info_free(&info);
    }
    MPI_Comm_free(&comm);
}

static void be_a_child(MPI_Comm parent, char **argv) {
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Comm_get_name(parent, name, &length);
    CHECK_TEXT(name, "MPI_COMM_PARENT");
    if (!strcmp(argv[1], "work")) work_together(parent, 1);
    if (!strcmp(argv[1], "describe")) describe(parent, argv + 2);
    if (!strcmp(argv[1], "grow")) grow(parent, 1);
    if (!strcmp(argv[1], "grow again")) return grow(parent, 2);
    if (!strcmp(argv[1], "first")) siblings(parent, MPI_COMM_NULL, 0);
    if (!strcmp(argv[1], "second")) siblings(MPI_COMM_NULL, parent, 1);
    MPI_Comm_disconnect(&parent);
    MPI_Comm_get_parent(&parent);
    CHECK(parent == MPI_COMM_NULL);
}

static void be_a_parent(void) {
    MPI_Comm children = spawn("work", 3, MPI_INFO_NULL, MPI_COMM_WORLD), others;
    int neighbours = work_together(children, 0);
    MPI_Group old, new;
    MPI_Comm_remote_group(children, &old);
    MPI_Comm_disconnect(&children);
    several_programs();
    failures();

    children = spawn("grow", 3, MPI_INFO_NULL, MPI_COMM_WORLD);
    MPI_Comm_remote_group(children, &new);
    int likeness;
    MPI_Group_compare(old, new, &likeness);
    CHECK_EQ(likeness, MPI_UNEQUAL);
    MPI_Group_free(&old), MPI_Group_free(&new);
    grow(children, 0);
    MPI_Comm_disconnect(&children);

    if (rank_in(MPI_COMM_WORLD) == 0) {
        children = spawn("first", 2, MPI_INFO_NULL, MPI_COMM_SELF);
        others = spawn("second", 2, MPI_INFO_NULL, MPI_COMM_SELF);
        siblings(children, others, 0);
        MPI_Comm_disconnect(&children), MPI_Comm_disconnect(&others);
        printf("%d share rank 0's memory\n", neighbours);
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    CHECK(realpath("/proc/self/exe", self));
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    parent == MPI_COMM_NULL ? be_a_parent() : be_a_child(parent, argv);
    return MPI_Finalize();
}
