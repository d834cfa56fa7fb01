/* Every rank sends as soon as it hears of a termination, so its messages race the announcement to other hosts. */
#include "check.h"
#include <pm.h>

int main(void) {
    pm_channel *channel;
    void *message;
    CHECK(!pm_init() && !pm_open_channel(0, &channel));
    for (int round = 0; round < 50; round++) {
        for (int to = 0; to < pm_size(); to++) {
            CHECK(!pm_get_send_buf(channel, to, sizeof round, &message));
            *(int *)message = round;
            CHECK(!pm_send(channel));
        }
        for (int count = 0; count < pm_size(); count++) {
            CHECK_EQ(pm_wait(channel), PM_SUCCESS);
            CHECK(!pm_receive(channel, &message, NULL, NULL));
            CHECK_EQ(*(int *)message, round);
            CHECK(!pm_put_receive_buf(channel));
        }
        CHECK_EQ(pm_wait(channel), PM_TERMINATED);
    }
    return pm_finalize();
}
