"""Who in this process waits for which topic."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager


class Subscription:
    """Being woken only means that it is worth looking again."""

    def __init__(self) -> None:
        self.woken = False
        self.on_wake: Callable[[], object] | None = None  # called in the listener's thread

    def wake(self) -> None:
        if not self.woken:
            self.woken = True
            if on_wake := self.on_wake:
                on_wake()


class Subscriptions:
    def __init__(self) -> None:
        self.in_use = threading.Event()
        self._lock = threading.Lock()
        self._by_topic: defaultdict[str, set[Subscription]] = defaultdict(set)

    @contextmanager
    def subscribe(self, topics: Sequence[str]) -> Iterator[Subscription]:
        """Subscribe first and look afterwards, so that no change falls between the two."""
        subscription = Subscription()
        with self._lock:
            for topic in topics:
                self._by_topic[topic].add(subscription)
            self.in_use.set()
        try:
            yield subscription
        finally:
            with self._lock:
                for topic in topics:
                    self._by_topic[topic].discard(subscription)
                    if not self._by_topic[topic]:
                        del self._by_topic[topic]
                if not self._by_topic:
                    self.in_use.clear()

    def wake(self, topics: Iterable[str]) -> None:
        with self._lock:
            waiting = [each for topic in topics for each in self._by_topic.get(topic, ())]
        for subscription in waiting:
            subscription.wake()

    def wake_all(self) -> None:
        with self._lock:
            topics = list(self._by_topic)
        self.wake(topics)


subscriptions = Subscriptions()
