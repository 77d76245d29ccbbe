"""Communication with the server: RPCs, the worker stream, the outbox and teleoperation."""
