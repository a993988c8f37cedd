"""Stands for the package DICOMLib and for Slicer's DICOM database, reduced to what the modules rely on."""

from collections import defaultdict

import pydicom
import slicer
from PySide6.QtCore import Property, QObject

from .pythonqt import wrap


class DICOMLoadable:
    def __init__(self):
        self.files, self.name, self.tooltip, self.warning = [], "Unknown", "", ""
        self.selected, self.confidence = False, 0.5


class DICOMPlugin:
    def __init__(self):
        self.loadType, self.tags = "Generic DICOM", {}

    def defaultSeriesNodeName(self, series):
        file = slicer.dicomDatabase.filesForSeries(series)[0]
        return ": ".join(slicer.dicomDatabase.fileValue(file, tag) for tag in ("0020,0011", "0008,103E"))


class ctkDICOMDatabase(QObject):
    isOpen = Property(bool, lambda self: True)

    def __init__(self, files):
        super().__init__()
        self._headers = {str(file): pydicom.dcmread(file, stop_before_pixels=True) for file in files}

    def _values(self, wanted, **known):
        headers = [own for own in self._headers.values() if all(own.get(k) == v for k, v in known.items())]
        return list(dict.fromkeys(str(header.get(wanted, "")) for header in headers))

    def patients(self):
        return self._values("PatientID")

    def studiesForPatient(self, patient):
        return self._values("StudyInstanceUID", PatientID=patient)

    def seriesForStudy(self, study):
        return self._values("SeriesInstanceUID", StudyInstanceUID=study)

    def patientForStudy(self, study):
        return self._values("PatientID", StudyInstanceUID=study)[0]

    def nameForPatient(self, patient):
        return self._values("PatientName", PatientID=patient)[0]

    def fieldForStudy(self, field, study):
        return self._values(field, StudyInstanceUID=study)[0]

    def descriptionForStudy(self, study):
        return self.fieldForStudy("StudyDescription", study)

    def filesForSeries(self, series):
        return [file for file, header in self._headers.items() if header.SeriesInstanceUID == series]

    def seriesForFile(self, file):
        return str(self._headers[file].SeriesInstanceUID)

    def fileForInstance(self, uid):
        return next((file for file, header in self._headers.items() if header.SOPInstanceUID == uid), "")

    def fileValue(self, file, tag):
        """Several values are joined by backslashes, and a missing tag is empty."""
        element = self._headers[file].get(int(tag.replace(",", ""), 16))
        if element is None or element.is_empty:
            return ""
        return "\\".join(map(str, element.value if element.VM > 1 else [element.value]))


def import_files(files):
    """Fill the database. Returns all its series."""
    database = slicer.dicomDatabase = wrap(ctkDICOMDatabase(files))
    return list(dict.fromkeys(database.seriesForFile(str(file)) for file in files))


def load_series(series):
    """Load series as the browser does. Returns those that fall to Slicer's own plugin for plain volumes."""
    file_lists = [slicer.dicomDatabase.filesForSeries(uid) for uid in series]
    offers = defaultdict(list)
    for plugin in (kind() for kind in slicer.modules.dicomPlugins.values()):
        for loadable in plugin.examineForImport(file_lists):
            loadable.selected = loadable.confidence > 0.5
            offers[slicer.dicomDatabase.seriesForFile(loadable.files[0])].append((plugin, loadable))
    chosen = {uid: pair for uid, pairs in offers.items() for pair in pairs if pair[1].selected}
    for plugin, loadable in chosen.values():
        assert plugin.load(loadable)
    return [uid for uid in series if uid not in chosen]
