"""Runs inside gdb. While SMS fetches pages by SIGSEGV, gdb passes that signal on without a stop."""

import gdb  # type: ignore[import-untyped,import-not-found,unused-ignore]

SILENT = "nostop noprint pass"
LOUD = "stop print pass"


def handle(how: str) -> None:
    gdb.execute("handle SIGSEGV " + how, to_string=True)


class Switch(gdb.Breakpoint):  # type: ignore[misc,unused-ignore]
    """A breakpoint that the user does not see and that never stops."""

    def __init__(self, function: str, how: str) -> None:
        super().__init__(function, internal=True)
        self.how = how

    def stop(self) -> bool:
        handle(self.how)
        return False


Switch("pmrt_sms_watching", SILENT)
Switch("pmrt_sms_stray_fault", LOUD)
try:
    if gdb.parse_and_eval("*(unsigned long *) &pmrt_sms_range") != 0:
        handle(SILENT)
except gdb.error:
    pass
