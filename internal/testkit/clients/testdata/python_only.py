"""The cases that only Python has. One that hangs ends the program with each thread's stack."""

import asyncio
import datetime
import faulthandler
import multiprocessing
import time
import unittest

from taskjournal import AsyncJournal, Journal, SetupError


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

    def test_a_loop_ends_before_its_job_has_started(self):
        async def main():
            await journal.task_create(id="late", to="late", description="d")
            asyncio.create_task(journal.work("late", lambda job: asyncio.sleep(60)))
            await asyncio.sleep(0)
            # The loop is held up while the worker claims the task and hands its job over.
            while watcher.task_state("late")["state"] == "created":
                time.sleep(0.01)
            time.sleep(0.2)

        with Journal() as watcher:
            journal = AsyncJournal()
            asyncio.run(main())
            asyncio.run(journal.close())
            self.assertEqual(watcher.task_state("late")["state"], "failed")

    def test_an_ending_that_is_not_json_fails_the_attempt(self):
        with Journal() as journal:
            journal.task_create(id="odd", to="odd", description="d")
            delay = datetime.timedelta(minutes=10)
            journal.work("odd", lambda job: job.snooze(delay), lease="5s", drain=True)
            self.assertEqual(journal.task_show("odd")["attempts"][0]["state"], "failed")

    def test_a_missing_ca_file_is_named(self):
        with self.assertRaisesRegex(SetupError, "missing.pem"):
            Journal("https://127.0.0.1:1", token="t", ca_file="missing.pem")


faulthandler.dump_traceback_later(60, exit=True)
unittest.main()
