"""The cases that only Python has. One that hangs ends the program with each thread's stack."""

import faulthandler
import multiprocessing
import time
import unittest

from taskjournal import Journal


class Cases(unittest.TestCase):
    def test_close_does_not_wait_for_a_forked_process(self):
        with Journal() as journal:
            journal.status()
            fork = multiprocessing.get_context("fork")
            forked = fork.Process(target=time.sleep, args=(30,))
            forked.start()
            self.addCleanup(forked.kill)
        forked.join(0.5)
        self.assertTrue(forked.is_alive())


faulthandler.dump_traceback_later(60, exit=True)
unittest.main()
