"""Loads the library whose path is in LIBRARY. Rank 1 then computes, and rank 0 waits for it or for nobody."""

import ctypes
import os
import threading

library = ctypes.CDLL(os.environ["LIBRARY"])


def größe() -> None:
    library.receive()  # RECEIVE


def test_exchange() -> None:
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    if library.start() == 1 and "SPIN" in os.environ:
        while True: pass  # SPIN
    for _ in range(3):
        größe()  # CALL


if __name__ == "__main__":
    test_exchange()
