"""Requests that arrive while the backbone is busy are answered together in its next pass."""

import asyncio
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

from ctc.prediction.answers import Answer, Question
from ctc.prediction.asking import answers_to
from ctc.prediction.predictor import Predictor
from ctc.serving.limits import BATCH_TEXTS, QUEUE_CHARACTERS, QUEUE_TEXTS

# Clients that were just answered send again at once. A moment's wait lets them join the next pass.
_GATHER_SECONDS = 0.001
_GATHER_TURNS = 20


class QueueFull(Exception):
    pass


@dataclass(frozen=True, eq=False)
class _Job:
    # The one that the request's task names were looked up in, even if a newer one has come since.
    predictor: Predictor
    questions: Sequence[Question]
    characters: int
    done: asyncio.Future[list[list[Answer]]]


class Batcher:
    def __init__(self) -> None:
        self._jobs: deque[_Job] = deque()
        self._arrived = asyncio.Event()

    async def ask(self, predictor: Predictor, questions: Sequence[Question]) -> list[list[Answer]]:
        """Each question's answers. Cancelling this takes the questions out of the queue."""
        characters = sum(len(text) for question in questions for text in question.texts)
        all_characters = characters + sum(job.characters for job in self._jobs)
        if self._jobs and (self._texts() + len(questions) > QUEUE_TEXTS or all_characters > QUEUE_CHARACTERS):
            raise QueueFull
        job = _Job(predictor, questions, characters, asyncio.get_running_loop().create_future())
        self._jobs.append(job)
        self._arrived.set()
        try:
            return await job.done
        except asyncio.CancelledError:
            if job in self._jobs:
                self._jobs.remove(job)
            raise

    async def work(self) -> None:
        """Answer the queue until cancelled. One thread does all the computing, on one copy of the backbone."""
        with ThreadPoolExecutor(1) as thread:
            while True:
                await self._arrived.wait()
                await self._gather()
                if not (jobs := self._take()):
                    continue
                try:
                    answers = iter(await asyncio.get_running_loop().run_in_executor(thread, _answers, jobs))
                except Exception as error:  # Whatever it is, these requests must hear of it, and later ones be served.
                    for job in (job for job in jobs if not job.done.cancelled()):
                        job.done.set_exception(error)
                    continue
                for job in jobs:
                    own = list(islice(answers, len(job.questions)))
                    if not job.done.cancelled():
                        job.done.set_result(own)

    async def _gather(self) -> None:
        for _ in range(_GATHER_TURNS):
            waiting = self._texts()
            await asyncio.sleep(_GATHER_SECONDS)
            if not waiting < self._texts() < BATCH_TEXTS:
                return

    def _take(self) -> list[_Job]:
        jobs, texts = list[_Job](), 0
        while self._jobs and texts < BATCH_TEXTS and (not jobs or self._jobs[0].predictor is jobs[0].predictor):
            jobs.append(self._jobs.popleft())
            texts += len(jobs[-1].questions)
        if not self._jobs:
            self._arrived.clear()
        return jobs

    def _texts(self) -> int:
        return sum(len(job.questions) for job in self._jobs)


def _answers(jobs: Sequence[_Job]) -> list[list[Answer]]:
    return answers_to(jobs[0].predictor, [question for job in jobs for question in job.questions])
