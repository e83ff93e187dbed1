import logging

from scaling.core.console_logging import log_to_stderr

LOGGER = logging.getLogger("scaling.test")


def test_messages_are_printed_once_and_escaped_only_inside_the_context(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])  # pytest installs its own
    with log_to_stderr(), log_to_stderr():
        LOGGER.info("a\x1b[2J")
    LOGGER.info("outside")
    assert capsys.readouterr().err == "a\\x1b[2J\n"


def test_configured_logging_is_left_unchanged(capsys, caplog):
    with log_to_stderr():
        LOGGER.info("below the root level")
        LOGGER.warning("handled by the caller")
    assert capsys.readouterr().err == ""
    assert caplog.messages == ["handled by the caller"]
