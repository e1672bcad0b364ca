"""The journal of a stored agent: one worker's copy of the state, kept in step with the record.

A worker takes the store's lock, applies what the others wrote, runs its commands, and commits
their events. If the commit fails, the state is ahead of the record, so it is thrown away and
loaded again. A worker that has been alone for a while skips the lock: it appends on condition
that the record still ends where it thought, and goes back to locking if that fails.
"""

import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from operator import itemgetter
from typing import Any

from lowloss.agent.commands.keys import is_key
from lowloss.agent.journal import saving
from lowloss.agent.journal.matching import actions_mismatch, mismatch
from lowloss.agent.journal.memory import Answer, Journal
from lowloss.agent.learners import new_learner
from lowloss.agent.ledger.founding import Arguments, Founding, new_founding
from lowloss.agent.ledger.requests import Outdated
from lowloss.agent.state import AgentState
from lowloss.base.checks import Option
from lowloss.base.errors import LowlossError, warn
from lowloss.store import events
from lowloss.store.address import Address
from lowloss.store.database import StoreError
from lowloss.store.events import Event, options_after
from lowloss.store.record import PAGE, Conflict, Position, Store

# A snapshot is due every so many events, or more rarely if that would write over so many bytes
# an event. Closing takes one if at least the last number of events came after the latest.
_SNAPSHOT_EVENTS, _SNAPSHOT_BYTES, _WORTH_A_SNAPSHOT = 1024, 1024, 32
# Commits of so many events are cheap for each, so snapshots are then so many times as rare.
_LARGE_COMMIT, _RARER = 16, 4
# A checkpoint is due every so many events, which is the most that a new release has to replay.
_CHECKPOINT_EVENTS = 32_768
# A worker skips the lock after so many commits alone. A conflict costs it a reload, so each one
# makes it wait four times as long, up to the second number.
_ALONE, _MOST_ALONE = 64, 16_384


class DifferentAgent(StoreError):
    """The store holds an agent with other settings than those given."""

    def __str__(self) -> str:
        name, how = self.args
        return f"the store {name} holds a different agent: {how}. Agent.open() resumes it as it is."


class Replica(Journal):
    def __init__(self, address: Address, *, create: bool, timeout: float) -> None:
        self._store, self._create = Store(address, create=create, timeout=timeout), create
        self.address = address if "://" in os.fsdecode(address) else os.path.abspath(address)
        self._new: list[Event] = []  # applied, but not yet committed
        self._new_by_number: dict[int, list[Event]] = {}
        self._applied = 0  # the sequence number of the last committed event that was applied
        self.position = Position(0, 0)  # of the last event committed and applied
        self._saved = 0  # the last event that a snapshot is known to cover
        self._interval = _SNAPSHOT_EVENTS
        self._alone, self._enough_alone = 0, _ALONE
        self._batching = self._rehearsing = False
        self._known_keys: dict[str, Event | None] = {}  # for one transaction
        super().__init__()

    @property
    def store(self) -> Store:
        return self._store

    @property
    def sequence(self) -> int:
        return self.position.sequence

    def open(self, arguments: Arguments) -> None:
        with self.lock:
            try:
                self._open(arguments)
            except BaseException:
                self._store.database.disconnect()
                raise

    def run(self, command: Callable[..., Answer], *arguments: Any) -> Answer:
        self._take_turn()
        try:
            if self._batching:
                return self._within_batch(command, arguments)
            if self._alone >= self._enough_alone and self.state is not None:
                with suppress(Conflict):
                    return self._without_lock(self.state, command, arguments)
            with self.batch():
                return self._within_batch(command, arguments)
        finally:
            self.lock.release()

    def look(self, question: Callable[..., Answer], *arguments: Any) -> Answer:
        self._take_turn()
        try:
            if self._batching:
                return self._within_batch(question, arguments)
            with suppress(Conflict):  # The record was pruned or restored just then.
                return question(self._catch_up(), *arguments)
            with self.batch():
                return self._within_batch(question, arguments)
        finally:
            self.lock.release()

    @contextmanager
    def batch(self, keys: Iterable[str] = (), *, whole: bool = False) -> Iterator[None]:
        """If it is `whole`, a refusal that ends the block undoes the commands before it too."""
        self._take_turn()
        try:
            if self._batching:
                yield
                return
            refusal = None
            try:
                self._lock_store()
                self._batching = True
                wanted = list(filter(is_key, keys))
                self._known_keys = {**dict.fromkeys(wanted), **self._store.with_keys(wanted)}
                try:
                    yield
                except LowlossError as error:
                    if whole or isinstance(error, StoreError):
                        raise
                    refusal = error  # What was emitted before it still stands.
                before = self._commit()
            except BaseException:
                self._abandon()
                raise
            finally:
                self._batching, self._known_keys = False, {}
            self._save_if_due(before)
            if refusal is not None:
                raise refusal
        finally:
            self.lock.release()

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """Run the block's commands, and then forget them. No other worker waits for that."""
        self._take_turn()
        try:
            self._catch_up()
            self._batching = self._rehearsing = True
            yield
        finally:
            self._batching = self._rehearsing = False
            self._known_keys = {}
            self._abandon()
            self.lock.release()

    def add(self, event: Event) -> None:
        self._new.append(event)
        self._new_by_number.setdefault(event.number, []).append(event)
        if event.key is not None and self._batching:
            self._known_keys[event.key] = event
        if event.sticky is not None and isinstance(event, events.Decided):
            self._stuck[event.sticky] = events.Stuck.of(event)  # until it is committed

    def events_of(self, first: int, stop: int) -> list[Event]:
        # The record may already go on past the event that the state has reached.
        stored = [e for e in self._store.about(first, stop) if e.sequence <= self._applied]
        return stored + [e for n in range(first, stop) for e in self._new_by_number.get(n, ())]

    def why_forgotten(self) -> str | None:
        return "is older than the record, which was pruned"

    def with_key(self, key: str) -> Event | None:
        if key in self._known_keys:
            return self._known_keys[key]
        return self._store.with_keys([key]).get(key)

    def stuck(self, user: str) -> events.Decided | events.Stuck | None:
        return self._stuck.get(user) or self._store.stuck(user)

    def options_of(self, event: events.Decided) -> tuple[Option, ...]:
        if not event.among:
            layouts = self._layouts
            for change in self._store.changes(layouts[-1][0]):
                layouts.append((change.sequence, options_after(layouts[-1][1], change)))
            # A decision that pruning spared may lie elsewhere in the record, but keeps no law then.
            event.among = layouts[bisect_right(layouts, event.sequence, key=itemgetter(0)) - 1][1]
        return event.among

    def save(self, *, checkpoint: bool) -> bool:
        """Keep a snapshot, and perhaps a checkpoint. Returns whether the record still fits them."""
        assert self.state is not None
        position = self.position
        snapshot = saving.snapshot(self.state, position)
        portable = saving.checkpoint(self.state, position) if checkpoint else None
        self._space_snapshots(snapshot)
        self._saved = position.sequence
        return self._store.save(position, saving.fingerprint(), snapshot, portable)

    def close(self) -> None:
        with self.lock:
            sequence = self.position.sequence
            latest = max(self._saved, sequence - sequence % self._interval)
            database = self._store.database
            if self.state and database.connected and sequence - latest >= _WORTH_A_SNAPSHOT:
                with suppress(StoreError):
                    self.save(checkpoint=False)
            database.disconnect()
            super().close()

    def before_fork(self) -> None:
        self._store.database.disconnect()

    def _open(self, arguments: Arguments) -> None:
        store = self._store
        if self._create and store.is_empty():
            store.found(_playable(arguments))
        self._created, self._first = created, _ = store.founding()
        changes = store.changes()
        if (how := mismatch(created, changes, arguments)) is None:
            self._founding = Founding.of(created, arguments)
            store.upgrade()
            state = self._catch_up()
            if arguments.actions is not None:
                present = state.learner.setting.actions
                how = actions_mismatch(arguments.actions, created, changes, present)
        if how is not None:
            raise DifferentAgent(store.name, how)

    def _take_turn(self) -> None:
        database = self._store.database
        if not self.lock.acquire(timeout=database.timeout):
            raise database.error(
                f"was kept busy by another thread for longer than the timeout of "
                f"{database.timeout:g} s."
            )
        if self.closed:
            self.lock.release()
            raise LowlossError("the agent is closed.")

    def _within_batch(self, command: Callable[..., Answer], arguments: tuple[Any, ...]) -> Answer:
        state = self._sound_state()
        try:
            return command(state, *arguments)
        except Conflict as gap:  # Under the lock, nobody else can have caused it.
            self.state = None
            raise self._store.damaged(str(gap)) from None
        except BaseException as error:
            if isinstance(error, StoreError) or not isinstance(error, LowlossError):
                self.state = None  # It may have stopped halfway.
            raise

    def _without_lock(
        self, state: AgentState, command: Callable[..., Answer], arguments: tuple[Any, ...]
    ) -> Answer:
        """Raises `Conflict` if the command must be run again under the lock."""
        before = self.position.sequence
        try:
            answer = command(state, *arguments)
            if not self._new:
                raise Conflict  # An answer that writes nothing may rest on an outdated state.
            self._append()
        except BaseException as error:
            refused = isinstance(error, LowlossError) and not isinstance(error, StoreError)
            if not (refused or isinstance(error, Conflict)):
                self._abandon()
                self.state = None
                raise
            if self._new or isinstance(error, Outdated):
                self._abandon()
                self.state = None
                self._alone, self._enough_alone = 0, min(4 * self._enough_alone, _MOST_ALONE)
            raise Conflict from None
        self._save_if_due(before)
        return answer

    def _lock_store(self) -> None:
        """Take the lock, with the state at the end of the record."""
        known = self.position
        while True:
            state = self.state or self._catch_up()
            with suppress(Conflict):
                page, position = self._store.after(self.position, lock=True)
                if len(page) < PAGE and not any(map(_may_compile, page)):
                    self._follow(state, page, position)
                    alone = position == known and state.learner.savable
                    self._alone = self._alone + 1 if alone else 0
                    return
            # Slow work is done without the lock, so that it keeps nobody waiting.
            self._store.database.rollback()
            self._catch_up()

    def _commit(self) -> int:
        """Returns the sequence number from before the commit."""
        self._sound_state()
        before = self.position.sequence
        if self._new:
            self._append()
        else:
            # An answer to a repeat vouches for earlier commits, so it too waits for a standby.
            self._store.database.commit()
        return before

    def _append(self) -> None:
        self.position = self._store.append(self.position, self._new)
        self._applied, self._new, self._new_by_number = self.position.sequence, [], {}
        self._stuck.clear()

    def _sound_state(self) -> AgentState:
        if self.state is None or not (self._store.database.in_transaction or self._rehearsing):
            raise self._store.database.error("failed: a fault has undone this batch of commands.")
        return self.state

    def _abandon(self) -> None:
        """Forget whatever was not committed."""
        if self._new:
            self.state, self._new, self._new_by_number = None, [], {}
            self._stuck.clear()
        # After an interrupt, only a new connection is sure to be outside any transaction.
        self._store.database.disconnect()

    def _catch_up(self) -> AgentState:
        """The state after every event that is in the record now."""
        store = self._store
        if self.state is not None:
            with suppress(Conflict):
                return self._read_on(self.state)
        seen, self.state, self.position = self.position, None, self._first
        if not store.holds(self._first) and store.founding()[0].name != self._created.name:
            raise store.database.gone()  # and another agent has its address
        if not store.holds(seen) and store.first_kept()[0] <= seen.sequence:
            warn(
                f"the store {store.name} has lost events that this worker had seen, as after a "
                "restore from a backup. The agent goes on from what it holds now."
            )
        # The record may be pruned meanwhile, so only a gap that is met twice is damage.
        gaps: set[str] = set()
        while True:
            try:
                return self._load()
            except Conflict as gap:
                self.state = None
                if str(gap) in gaps:
                    raise store.damaged(str(gap)) from None
                gaps.add(str(gap))

    def _load(self) -> AgentState:
        """From the later of this release's snapshot and the checkpoint, or else from event 0."""
        store, state, self._saved = self._store, None, -1
        self._layouts = [(0, self._created.options)]  # each from a sequence number on
        snapshot = store.snapshot(saving.fingerprint())
        checkpoint = store.checkpoint(-1 if snapshot is None else snapshot[0])
        if snapshot is not None and checkpoint is None:
            try:
                state, self.position = saving.from_snapshot(self._founding, self, snapshot[1])
                self._saved = self.position.sequence
                self._space_snapshots(snapshot[1])
            except saving.UNUSABLE:
                warn(f"the store {store.name} has an unusable snapshot, so it is being rebuilt.")
                checkpoint = store.checkpoint()
        if checkpoint is not None:
            try:
                state, self.position = saving.from_checkpoint(self._founding, self, checkpoint[1])
            except saving.UNUSABLE:
                warn(f"the store {store.name} has an unusable checkpoint, so it is being rebuilt.")
        if state is None:
            state, self.position = AgentState(self._founding, self), self._first
        start = self.position.sequence
        self._read_on(state)
        replayed = self.position.sequence - start
        # A checkpoint is not exact to the last bit, so other workers should start from this state.
        if checkpoint is not None or replayed > self._interval:
            with suppress(StoreError):
                self.save(checkpoint=replayed > _CHECKPOINT_EVENTS)
        return state

    def _read_on(self, state: AgentState) -> AgentState:
        while True:
            page, position = self._store.after(self.position)
            self._follow(state, page, position)
            if len(page) < PAGE:
                return state

    def _follow(self, state: AgentState, page: list[Event], position: Position) -> None:
        self.state = None  # so that one which fails halfway is never used
        self._applied = self.position.sequence
        for event in page:
            state.apply(event, new=False)
            self._applied = event.sequence
        self.state, self.position = state, position

    def _save_if_due(self, before: int) -> None:
        sequence = self.position.sequence
        checkpoint = sequence // _CHECKPOINT_EVENTS > before // _CHECKPOINT_EVENTS
        interval = self._interval * (_RARER if sequence - before >= _LARGE_COMMIT else 1)
        if checkpoint or sequence // interval > before // interval:
            # The events are safe, so the caller's command has succeeded whatever happens here.
            with suppress(LowlossError):
                self.save(checkpoint=checkpoint)

    def _space_snapshots(self, data: bytes | None) -> None:
        paid_for = len(data or b"") // _SNAPSHOT_BYTES
        self._interval = max(_SNAPSHOT_EVENTS, 1 << paid_for.bit_length())


def _playable(arguments: Arguments) -> events.Created:
    """The event that founds an agent, once that has been rebuilt from it and has made a choice."""
    created = new_founding(arguments).as_event(arguments)
    trial = Founding.of(created, arguments)
    new_learner(trial).choose(trial.key, 0, 0)
    return created


def _may_compile(event: Event) -> bool:
    configured = isinstance(event, events.Configured) and event.policy is not None
    return configured or isinstance(event, events.ActionsSet | events.Added | events.Refitted)
