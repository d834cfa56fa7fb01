"""Runs inside gdb, and sets the breakpoints that the user neither sees nor deletes.

While SMS fetches pages by SIGSEGV, gdb passes that signal on without a stop. A rank that is about to
abort the job stops, since there would be nothing left to look at afterwards.
"""

import gdb  # type: ignore[import-untyped,import-not-found,unused-ignore]

SILENT = "nostop noprint pass"
LOUD = "stop print pass"


def handle(how: str) -> None:
    gdb.execute("handle SIGSEGV " + how, to_string=True)


class Switch(gdb.Breakpoint):  # type: ignore[misc,unused-ignore]
    """Changes what gdb does with SIGSEGV, and never stops."""

    def __init__(self, function: str, how: str) -> None:
        super().__init__(function, internal=True)
        self.how = how

    def stop(self) -> bool:
        handle(self.how)
        return False


gdb.execute("set breakpoint pending on")
gdb.Breakpoint("pmrt_debug_aborting", internal=True)
Switch("pmrt_sms_watching", SILENT)
Switch("pmrt_sms_stray_fault", LOUD)
gdb.execute("set breakpoint pending off")
try:
    if gdb.parse_and_eval("*(unsigned long *) &pmrt_sms_range") != 0:
        handle(SILENT)
except gdb.error:
    pass
