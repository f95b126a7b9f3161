"""Makes numba's simulator run a block's threads in turn, from one barrier to the next.

Its own scheduler spins, which takes most of the time, and lets two threads that ask for a shared
array at once get different ones. This one also notices threads that skip a barrier.
"""

import threading
from collections import deque
from functools import partial

from numba.cuda.simulator import kernel


class TurnTaker(kernel.BlockThread):
    def __init__(self, waiting, *arguments):
        super().__init__(*arguments)
        self.waiting, self.turn, self.barriers = waiting, threading.Lock(), 0
        self.turn.acquire()

    def run(self):
        self.turn.acquire()
        super().run()
        if self.waiting:
            self.waiting.popleft().turn.release()

    def syncthreads(self):
        self.barriers += 1
        self.waiting.append(self)
        self.waiting.popleft().turn.release()
        self.turn.acquire()


def run_block(manager, block, *arguments):
    waiting, body = deque(), partial(manager._f, *arguments)
    places = range(manager._block_dim[0])
    threads = [TurnTaker(waiting, body, manager, block, (x, 0, 0), False) for x in places]
    waiting.extend(threads)
    for thread in threads:
        thread.start()
    waiting.popleft().turn.release()
    for thread in threads:
        thread.join()
    for error, trace in (thread.exception for thread in threads if thread.exception):
        raise error.with_traceback(trace)
    assert len({thread.barriers for thread in threads}) == 1, "the threads diverged at a barrier"


kernel.BlockManager.run = run_block
