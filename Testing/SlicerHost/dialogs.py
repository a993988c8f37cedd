"""Dialogs that answer from a script, and remember what they were shown."""

from collections import deque

from PySide6.QtWidgets import QMessageBox

answers = deque()
"""What the user does in the coming dialogs: a path or paths, True or False for a question, "" to cancel."""
messages = []
opened_urls = []


def _answer(*arguments):
    assert answers, f"unexpected dialog {arguments[1:]}"
    return answers.popleft()


class QFileDialog:
    """Unlike PySide's, PythonQt's functions return the names alone."""

    getOpenFileName = getSaveFileName = getExistingDirectory = staticmethod(lambda *given: str(_answer(*given)))
    getOpenFileNames = staticmethod(lambda *given: [str(path) for path in _answer(*given)])


class QDesktopServices:
    @staticmethod
    def openUrl(url):
        opened_urls.append(url.toLocalFile())
        return True


class ctkMessageBox(QMessageBox):
    def exec_(self):
        messages.append(self.text())
        for yes, no in ((self.StandardButton.Ok, self.StandardButton.Cancel), (QMessageBox.Yes, QMessageBox.No)):
            if self.standardButtons() & no:
                return yes if _answer(self, self.text()) else no
        return QMessageBox.Ok
