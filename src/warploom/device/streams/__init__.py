"""Ordered queues of work, the events that join them, and their capture into graphs."""

from warploom.device.streams.captures import Capture, forbid_all
from warploom.device.streams.events import Event, RecordEvent, WaitForEvent
from warploom.device.streams.stream import Stream, Streams

__all__ = ["Capture", "Event", "RecordEvent", "Stream", "Streams", "WaitForEvent", "forbid_all"]
